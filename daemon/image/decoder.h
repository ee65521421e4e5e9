/* daemon/image/decoder.h: what each format provides. */
#pragma once
#include "daemon/image/resizer.h"

struct decoding {
    const struct image *image;
    struct raster raster;
    uint32_t reduction; /* stored pixels for each decoded one, along either side */
    struct resizer *resizer;
    const atomic_bool *stop;
    struct error *err;
};

struct decoder {
    const char *name;
    /* Given the bytes, sets the orientation and the decoder's members. */
    bool (*open)(struct image *image, struct error *err);
    uint32_t max_reduction; /* a power of two */
    bool rounds_extent;     /* at a reduced scale, it stretches the image to whole pixels */
    bool holds_raster;      /* it decodes all of the image before it gives a row */
    /* Gives every row of the raster to the resizer. */
    bool (*decode)(const struct decoding *decoding);
};

extern const struct decoder decoder_jpeg, decoder_png, decoder_webp;

/* These record an error, and give false. */
bool decoder_cut_short(const struct image *image, struct error *err);
bool decoder_corrupt(const struct image *image, const char *why, struct error *err);
/* False, with the error, once the caller has asked to stop. */
bool decoder_may_go_on(const struct decoding *decoding);
