/* engine/ops/conv/conv.h: what the convolutions share: their shapes and their algorithms. */
#pragma once
#include "engine/ops/window.h"
#include "kernels/kernels.h"

bool conv_check(const struct window *window, int64_t groups, const struct type *filter,
                struct error *err);
/* `bias` may be NULL. */
bool conv_infer(const struct window *window, int64_t groups, const struct type *x,
                const struct type *filter, const struct type *bias, struct type *y,
                struct error *err);
/* Checks that a parameter is single, or one for each output channel. It belongs in `check`: beside
 * an input of unknown rank, weights are packed before `infer` has run. */
bool conv_check_per_channel(const struct type *parameter, const struct type *filter,
                            struct error *err);
/* These suit each operator's table. */
double conv_operations(const struct step *step);
unsigned conv_mixed_axes(const struct node *node);

/* An algorithm with fewer multiplications, or NULL; and the outputs of one of its tiles. */
struct conv_shortcut {
    const struct conv_algorithm *algorithm;
    struct winograd_tile tile;
};

/* A dense layer counts as a 1x1 convolution. */
struct conv_filter {
    size_t filters, height, width, depth, groups;
    struct tensor weights;
    struct tensor zero_points; /* DTYPE_NONE for floats */
    bool is_symmetric; /* known at load to have its zero points in the middle of the range */
    struct conv_shortcut shortcut;
};

struct conv_filter conv_step_filter(const struct step *step, int64_t groups);
struct conv_filter conv_step_quantized_filter(const struct step *step, int64_t groups,
                                              size_t zero_points_input);
/* Whether the filter can be packed at load, and then what it is. */
bool conv_filter_is_fixed(const struct node *node, int64_t groups, struct conv_filter *filter);
bool conv_quantized_filter_is_fixed(const struct node *node, int64_t groups,
                                    size_t zero_points_input, struct conv_filter *filter);

static inline size_t conv_filter_size(const struct conv_filter *filter)
{
    return filter->height * filter->width * filter->depth;
}

static inline bool conv_filter_is_quantized(const struct conv_filter *filter)
{
    return filter->zero_points.dtype != DTYPE_NONE;
}

struct byte_coding conv_filter_coding(const struct conv_filter *filter, size_t channel);
/* Copies one output channel's weights to out[0], out[step], ...; bytes less their zero point. */
void conv_filter_read(const struct conv_filter *filter, size_t channel, float *out, size_t step);

struct conv_job {
    const struct step *step;
    const struct kernels *kernels;
    struct conv_filter filter;
    struct window_axis down, across;
    size_t channels, pixels; /* of the input; of the output, in all images */
    const void *x, *packed;
    void *y;
    size_t y_stride;

    /* For floats. A clamp is in the bounds, a function that the algorithm's kernels apply
     * themselves in `early_activation`, and any other in `activation`. */
    const float *bias, *residual;
    float lowest, highest;
    struct unary early_activation, activation;
    /* For bytes. */
    struct byte_coding coding;
    const struct requantization *requantization; /* NULL to give the sums, as i32 */
};

/* Fills in the geometry, x and y. */
struct conv_job conv_job(const struct step *step, const struct window *window,
                         const struct conv_filter *filter);

/* Applies `activation` to n channels of m output pixels. */
static inline void conv_activate(const struct conv_job *job, float *y, size_t m, size_t n)
{
    if (job->activation.kind == UNARY_NONE)
        return;
    size_t joined = n == job->y_stride ? m : 1;
    for (size_t i = 0; i < m; i += joined, y += job->y_stride)
        job->kernels->elementwise.unary_f32(y, y, joined * n, &job->activation);
}

/* The weights to fetch while `used_bytes` of them are multiplied: those from `next` on or, once
 * that is their `end`, a later step's. */
static inline void conv_choose_upcoming(const struct conv_job *job, const void *next,
                                        const void *end, size_t used_bytes, const void **upcoming,
                                        size_t *upcoming_bytes)
{
    enum { LEAST_FETCHED_BYTES = 32 << 10, MOST_LATER_BYTES = 128 << 10 };
    size_t left = (size_t)((const char *)end - (const char *)next);
    *upcoming = left ? next : job->step->later_weights;
    *upcoming_bytes =
        left ? MIN(used_bytes, left) : MIN(job->step->later_weight_bytes, MOST_LATER_BYTES);
    if ((size_t)((const char *)end - (const char *)job->packed) < LEAST_FETCHED_BYTES)
        *upcoming_bytes = 0;
}

static inline bool conv_axis_is_pointwise(const struct window_axis *axis)
{
    return axis->kernel == 1 && axis->stride == 1 && axis->in == axis->out;
}

/* Whether each output pixel reads just the input pixel of its own number. */
static inline bool conv_reads_pixels_in_order(const struct conv_job *job)
{
    return conv_axis_is_pointwise(&job->down) && conv_axis_is_pointwise(&job->across);
}

/* Walks the output pixels in order. */
struct conv_cursor {
    size_t image;
    int64_t row, column;
};

static inline struct conv_cursor conv_cursor_at(const struct conv_job *job, size_t pixel)
{
    size_t width = (size_t)job->across.out, height = (size_t)job->down.out, line = pixel / width;
    return (struct conv_cursor){line / height, (int64_t)(line % height), (int64_t)(pixel % width)};
}

static inline void conv_cursor_advance(const struct conv_job *job, struct conv_cursor *cursor)
{
    if (++cursor->column < job->across.out)
        return;
    cursor->column = 0;
    if (++cursor->row == job->down.out) {
        cursor->row = 0;
        cursor->image++;
    }
}

/* The index in x of a pixel's first channel. */
static inline size_t conv_input_index(const struct conv_job *job, size_t image, int64_t row,
                                      int64_t column)
{
    return ((image * (size_t)job->down.in + (size_t)row) * (size_t)job->across.in +
            (size_t)column) *
           job->channels;
}

/* A pixel of a float input, or `outside` if there is none at that place. */
static inline const float *conv_pixel_or(const struct conv_job *job, size_t image, int64_t row,
                                         int64_t column, const float *outside)
{
    bool inside =
        (uint64_t)row < (uint64_t)job->down.in && (uint64_t)column < (uint64_t)job->across.in;
    return inside ? (const float *)job->x + conv_input_index(job, image, row, column) : outside;
}

struct conv_algorithm {
    size_t (*packed_bytes)(const struct conv_filter *filter, const struct kernels *kernels);
    /* The memory arrives zeroed. */
    void (*pack)(const struct conv_filter *filter, const struct kernels *kernels, void *packed);
    void (*run)(const struct conv_job *job);
    /* Optional, and only for filters packed at load. */
    size_t (*workspace_bytes)(const struct conv_job *job);
    bool takes_hard_swish; /* as `early_activation` */
};

/* The first two take floats and bytes. */
extern const struct conv_algorithm conv_plain, conv_blas, conv_depthwise, conv_depthwise_integer,
    conv_gemm_f32, conv_gemm_integer, conv_winograd, conv_winograd_late, conv_winograd_rows;

/* The tuned algorithms hold a few pixels' taps in scratch memory, which bounds a filter. */
enum { CONV_LARGEST_FILTER = 1 << 16, CONV_DEPTHWISE_INTEGER_TAPS = 256 };

/* Weights in the form that an algorithm wants them. One block holds this and what follows it. */
struct conv_weights {
    const struct conv_algorithm *algorithm;
    struct conv_shortcut shortcut; /* these two are the filter's */
    bool is_symmetric;
    _Alignas(64) char packed[];
};

/* Gives the filter the form of Winograd's that pays best, if any. Sizes of `output` that vary are
 * -1. */
void conv_choose_winograd(struct conv_filter *filter, const struct window *window,
                          const struct shape *output, const struct kernels *kernels);
/* A multiple of MEM_ALIGNMENT. */
size_t conv_weights_bytes(const struct conv_filter *filter, const struct kernels *kernels);
void conv_weights_init(struct conv_weights *weights, const struct conv_filter *filter,
                       const struct kernels *kernels);
/* Packs the filter, which is input 1, into a block of its own. */
bool conv_weights_prepare(const struct conv_filter *filter, const struct kernels *kernels,
                          struct prepared *out, struct error *err);
/* The prepared weights, or else the filter packed now into the workspace. */
const struct conv_weights *conv_weights_of(const struct step *step,
                                           const struct conv_filter *filter);
void conv_run(struct conv_job *job, const struct conv_weights *weights);
