/* kernels/fold.h: sums, extremes, softmax and normalisation along one axis of floats. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* NaN wins a maximum or minimum. Folding nothing gives the operation's neutral number. */
enum fold_kind { FOLD_SUM, FOLD_MAX, FOLD_MIN, FOLD_PRODUCT };

/* (x - mean) / sqrt(variance + epsilon) * scale + bias */
struct normalization {
    const float *scale, *bias; /* as long as the row; either may be NULL */
    float epsilon;
    bool keeps_mean; /* take the mean to be zero */
};

/* A row is n adjacent numbers, and a column is n numbers `stride` apart. The two round differently,
 * but a column's result does not depend on its neighbours. Where y has x's shape, it may be x. */
struct fold_kernels {
    float (*row)(const float *x, size_t n, enum fold_kind kind);
    void (*columns)(float *y, const float *x, size_t n, size_t stride, size_t columns,
                    enum fold_kind kind);
    void (*softmax_row)(float *y, const float *x, size_t n, bool log);
    void (*softmax_columns)(float *y, const float *x, size_t n, size_t stride, size_t columns,
                            bool log);
    /* Softmax of m rows plus a bias, in place, but for the last step: that would multiply each row
     * by its factor. The bias may be NULL, and its stride 0. A row that would be NaN has that
     * factor. */
    void (*exponentiate_rows)(float *x, size_t m, size_t n, const float *bias, size_t bias_stride,
                              float *factors);
    void (*normalize_row)(float *y, const float *x, size_t n, const struct normalization *how);
};
