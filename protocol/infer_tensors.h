/* protocol/infer_tensors.h: the inputs of an infer call and the outputs that it wants, however they
 * travelled. */
#pragma once
#include "protocol/byte_strings.h"
#include "protocol/infer_parameters.h"

struct infer_input {
    const char *name;
    /* The shape is valid, and the data may point into what was decoded. DTYPE_NONE stands for
     * BYTES, and has no data. */
    struct tensor tensor;
    bool has_unchecked_bools;        /* which may be any byte */
    struct byte_string raw;          /* of BYTES in raw form, unchecked */
    const struct byte_string *items; /* of BYTES that came one by one; else NULL */
    struct shm_place shm;            /* in place of all those, if it names a region */
    void *allocation;                /* the decoder's own */
};

struct infer_wanted {
    const char *name;
    struct tensor_parameters parameters;
    bool binary; /* over HTTP: its own binary_data, else the request's binary_data_output */
};

static inline bool infer_check_tensor_size(size_t size_bytes, size_t max_bytes, struct error *err)
{
    return size_bytes <= max_bytes ||
           error_set(err, ERROR_TOO_LARGE, "the tensor has %zu bytes, but --max-tensor-size is %zu",
                     size_bytes, max_bytes);
}
