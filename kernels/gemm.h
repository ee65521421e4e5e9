/* kernels/gemm.h: matrix products with a packed right side.
 *
 * The weights are cut into panels of a few vectors' width. A panel holds, for each k in turn, that
 * many vectors, padded with zeros. An element's sum runs over k in order whatever m is, so a row's
 * result does not depend on the batch that it is in. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "kernels/elementwise.h"

/* c = activation(clamp(a * panel + bias + addend)). Row i of `a` is in pieces: for each tap,
 * `depth` floats at rows[tap * m + i] + offset. That makes a convolution a product without copying
 * the image. */
struct gemm_f32 {
    size_t m, n, taps, depth, offset;
    const float *const *rows;
    const float *panel;
    const float *bias, *addend; /* either may be NULL; the addend may be c */
    float *c;
    size_t addend_stride, c_stride;
    float lowest, highest;
    struct unary activation; /* none, or hard swish */
    /* A narrow panel may hold two k side by side for each column, so that each load of `a` does
     * twice the work. The depth is then even, and even and odd k are summed apart. */
    bool is_paired;
    /* The weights that come next, to be fetched into the cache a little at a time. */
    const void *upcoming;
    size_t upcoming_bytes;
};

/* c = (a - a_offset) * panel, exactly. Each 32-bit lane of the panel holds neighbouring k: two i16,
 * as `a` does, or four i8 for an `a` of u8. Rows of c hold n sums, rounded up to whole vectors. */
struct gemm_integer {
    size_t m, n, row_bytes;
    const void *a, *panel;
    const int32_t *column_sums; /* of the panel; NULL for i16, which has no offset */
    int32_t a_offset;
    int32_t *c;
    const void *upcoming; /* as for floats */
    size_t upcoming_bytes;
};

/* A 32-bit lane of `a` whose bytes are large enough to saturate a sum. */
struct gemm_risk {
    uint32_t row, lane;
};

/* Where the CPU's product of bytes is exact only for other lanes. Otherwise these are NULL. */
struct saturation_kernels {
    /* Lists them in order, and returns their number, or SIZE_MAX if that is above `most`. */
    size_t (*find_risks)(struct gemm_risk *risks, size_t most, const uint8_t *a, size_t m,
                         size_t row_bytes);
    /* Makes exact a finished product, whose `a` starts at row `first_row` of those searched. */
    void (*mend)(const struct gemm_integer *product, const struct gemm_risk *risks, size_t count,
                 size_t first_row);
    /* Turns a panel of bytes, so many lanes deep, into one of words. */
    void (*widen_panel)(int32_t *words, const int32_t *bytes, size_t lanes, size_t columns);
};

struct gemm_kernels {
    size_t panel_vectors; /* at most */
    size_t block_depth;   /* how many k of a panel stay in the cache while rows pass by */
    size_t most_paired;   /* columns of a paired panel; 0 where pairing gains nothing */
    void (*f32)(const struct gemm_f32 *product);
    void (*words)(const struct gemm_integer *product);
    void (*bytes)(const struct gemm_integer *product); /* NULL if the CPU cannot */
    struct saturation_kernels saturation;
    /* Multiplies and adds in registers as fast as the core can; returns the operations done. */
    double (*spin_f32)(size_t rounds);
};
