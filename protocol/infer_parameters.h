/* protocol/infer_parameters.h: what the parameters of an infer call mean, however they travelled.
 * Start from {0}, and pass each parameter in turn. Unknown ones are ignored, and so are
 * those of Triton's sequences, as no model keeps state. One in the wrong place is refused. */
#pragma once
#include <stdint.h>

#include "base/error.h"

/* JSON's numbers come as doubles, which count exactly up to here. No size, time or priority means
 * anything else for being larger. */
#define MAX_EXACT_COUNT 0x1p53

struct parameter {
    const char *key;
    enum {
        PARAMETER_OTHER, /* a list or an object; leave out one that has no value */
        PARAMETER_BOOL,
        PARAMETER_INT,
        PARAMETER_UINT,
        PARAMETER_REAL,
        PARAMETER_TEXT,
    } kind;
    union {
        bool flag;
        int64_t signed_number;
        uint64_t unsigned_number;
        double real;
        const char *text;
    };
};

struct call_parameters {
    uint64_t priority;   /* 1 is the highest; 0 if none was given */
    uint64_t timeout_us; /* 0 if none was given */
    bool binary_outputs; /* binary_data_output, which only HTTP heeds */
};

/* Where a tensor lies in a region of system shared memory. */
struct shm_place {
    const char *region; /* the parameter's own text; NULL if the tensor is not there */
    uint64_t offset, size_bytes;
    bool has_size;
};

struct tensor_parameters {
    struct shm_place shm;
    uint64_t classes; /* of an output: how many of the best to name; 0 for the tensor itself */

    /* Only HTTP heeds these. */
    bool has_binary_size; /* of an input */
    uint64_t binary_size;
    bool has_binary, binary; /* of an output */
};

bool call_parameters_take(struct call_parameters *call, const struct parameter *parameter,
                          struct error *err);
bool input_parameters_take(struct tensor_parameters *input, const struct parameter *parameter,
                           struct error *err);
bool output_parameters_take(struct tensor_parameters *output, const struct parameter *parameter,
                            struct error *err);

/* UINT64_MAX if it is too long to count. */
uint64_t call_parameters_timeout_ns(const struct call_parameters *call);
