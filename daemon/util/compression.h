/* daemon/util/compression.h: gzip and deflate, over zlib, within a limit and a budget. Inflating
 * does some 200 MB a second and deflating 80, so an event loop should do only a few kilobytes. */
#pragma once
#include <sys/uio.h>

#include "base/budget.h"

enum coding { CODING_IDENTITY, CODING_GZIP, CODING_DEFLATE };

const char *coding_name(enum coding coding);
/* Reads a Content-Encoding or grpc-encoding, which may be NULL. False if it is none of ours. */
bool coding_parse(const char *name, enum coding *coding);

struct acceptance {
    enum coding best; /* the first of ours with the highest q-value */
    size_t n_codings; /* that it accepts, ours or not */
    bool refuses_identity;
};

/* Reads an Accept-Encoding, which may be NULL. */
struct acceptance coding_read_acceptance(const char *accepted);

/* Bytes that are charged to a budget. Start from {.budget}, which may be NULL. */
struct coded {
    struct budget *budget;
    size_t padding; /* optional: `data` lies this far beyond a multiple of MEM_ALIGNMENT */
    char *data;
    size_t size;
    char *memory;    /* what mem_free takes */
    size_t capacity; /* what is charged */
};

void coded_clear(struct coded *coded);

/* Fails with ERROR_TOO_LARGE, naming the setting, as soon as the result exceeds `limit_bytes`;
 * with ERROR_INVALID if the data is damaged or cut short; or for lack of memory. `out` needs
 * clearing even then. */
bool coded_inflate(struct coded *out, enum coding coding, const void *data, size_t size_bytes,
                   size_t limit_bytes, const char *limit_name, struct error *err);
/* Compresses the pieces as one, for speed rather than size. Fails only for lack of memory. */
bool coded_deflate(struct coded *out, enum coding coding, const struct iovec *pieces, size_t count,
                   struct error *err);
