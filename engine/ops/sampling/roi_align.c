#include <inttypes.h>
#include <string.h>

#include "engine/ops/sampling/taps.h"

enum { X, BOXES, IMAGES };
enum { MOST_SAMPLES = 256 };

static bool check(const struct inference *q, struct error *err)
{
    const struct roi_align_attrs *attrs = q->attrs;
    if (attrs->bins[0] < 1 || attrs->bins[1] < 1 || attrs->samples < 0)
        return error_set(err, ERROR_INVALID, "the output's size or sampling ratio is out of range");
    if (attrs->samples > MOST_SAMPLES)
        return error_set(err, ERROR_UNSUPPORTED, "a sampling ratio above %d", MOST_SAMPLES);
    return check_f32_input(q, err) && check_same_dtype(q->in[X], q->in[BOXES], err) &&
           list_check(q->in[IMAGES], "the batch indices", err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct roi_align_attrs *attrs = q->attrs;
    const struct type *boxes = q->in[BOXES], *images = q->in[IMAGES];
    if (!infer_image(q, err))
        return false;
    if (boxes->rank != 2 || images->rank != 1 || dim_conflict(boxes->dims[1], dim_const(4)) ||
        dim_conflict(boxes->dims[0], images->dims[0]))
        return error_set(err, ERROR_INVALID,
                         "the boxes and indices are %s and %s, not [R,4] and [R]",
                         type_text(boxes).text, type_text(images).text);
    enum { MOST_BIN_SAMPLES = 1 << 28 }; /* over all channels: a bin cannot be stopped */
    struct dim channels = q->out->dims[3];
    if (attrs->samples > 1 && dim_is_const(channels) &&
        channels.size > MOST_BIN_SAMPLES / (attrs->samples * attrs->samples))
        return error_set(err, ERROR_UNSUPPORTED,
                         "the sampling ratio is too high for so many channels");
    q->out->dims[0] = boxes->dims[0];
    q->out->dims[1] = dim_const(attrs->bins[0]);
    q->out->dims[2] = dim_const(attrs->bins[1]);
    return true;
}

/* A bin has `count` samples along an axis, of which only [begin, end) can touch the image. */
struct samples {
    float start, length, count;
    int64_t begin, end, size;
    size_t step;
};

static struct samples samples_of(const struct step *step, const float *box, int axis, size_t bin)
{
    const struct roi_align_attrs *attrs = step->attrs;
    const struct shape *x = &step->in[X].shape;
    float shift = attrs->half_pixel ? 0.5F : 0;
    float start = box[1 - axis] * attrs->scale - shift;
    float length = box[3 - axis] * attrs->scale - shift - start;
    length = (attrs->half_pixel ? length : fmaxf(length, 1)) / (float)attrs->bins[axis];
    struct samples s = {
        .start = start + (float)bin * length,
        .length = length,
        .count = attrs->samples ? (float)attrs->samples : fmaxf(ceilf(length), 0),
        .end = attrs->samples,
        .size = x->dims[1 + axis],
        .step = shape_span(x, 2 + axis, 4),
    };
    if (!attrs->samples && s.count > 0) {
        /* These lie at least half a pixel apart, however large the box is. */
        s.begin = MAX(place_of((-2 - s.start) * s.count / length).pixel, 0);
        s.end = MIN(place_of(s.count).pixel, s.begin + 2 * s.size + 8);
    }
    return s;
}

static struct axis_taps sample_taps(const struct samples *s, int64_t index)
{
    float at = s->start + ((float)index + 0.5F) * s->length / s->count;
    if (!(at >= -1 && at <= (float)s->size))
        return (struct axis_taps){0};
    float inside = MIN(MAX(at, 0), (float)(s->size - 1));
    struct axis_taps taps = axis_taps_linear(inside, s->size, s->step);
    if (taps.count == 1) /* the last pixel is its own neighbour, which matters to a maximum */
        axis_taps_add(&taps, s->size - 1, s->size, s->step, 0);
    return taps;
}

static void pool_bin(const struct step *step, float *y, const float *x, const struct samples *down,
                     const struct samples *across)
{
    bool is_max = ((const struct roi_align_attrs *)step->attrs)->takes_max;
    size_t channels = (size_t)step->out->shape.dims[3];
    float share = is_max ? 1 : 1 / (down->count * across->count), touching = 0;
    enum mix_action action = is_max ? MIX_SET_MAX : MIX_SET, later = is_max ? MIX_MAX : MIX_ADD;
    struct mixture mixture;
    mixture.count = 0;
    for (int64_t i = down->begin; i < down->end; i++) {
        struct axis_taps rows = sample_taps(down, i);
        for (int64_t k = across->begin; rows.count && k < across->end; k++) {
            struct axis_taps columns = sample_taps(across, k);
            if (mixture.count + 4 > MIXTURE_TAPS) {
                step->kernels->blend.mix_f32(y, x, channels, &mixture, action);
                action = later;
                mixture.count = 0;
            }
            mixture_add_plane(&mixture, &rows, &columns, 0, share);
            touching += columns.count ? 1 : 0;
        }
    }
    step->kernels->blend.mix_f32(y, x, channels, &mixture, action);
    bool has_zeros = touching == 0 || touching < down->count * across->count;
    for (size_t c = 0; is_max && has_zeros && c < channels; c++)
        y[c] = MAX(y[c], 0); /* samples outside the image count as 0 */
}

static void pool_bins(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    const int64_t *out = step->out->shape.dims;
    const size_t *images = step->workspace;
    for (size_t bin = begin; bin < end; bin++) {
        size_t row = bin / (size_t)out[2], index = row / (size_t)out[1];
        float box[4];
        memcpy(box, (const float *)step->in[BOXES].data + 4 * index, sizeof box);
        struct samples down = samples_of(step, box, 0, row % (size_t)out[1]);
        struct samples across = samples_of(step, box, 1, bin % (size_t)out[2]);
        const float *x = step->in[X].data;
        pool_bin(step, (float *)step->out->data + bin * (size_t)out[3],
                 x + images[index] * shape_span(&step->in[X].shape, 1, 4), &down, &across);
    }
}

static size_t workspace_bytes(const struct step *step)
{
    return (size_t)step->out->shape.dims[0] * sizeof(size_t);
}

/* Where the samples follow the boxes' sizes, this takes each box to cover the image. */
static double operations(const struct step *step)
{
    const struct roi_align_attrs *attrs = step->attrs;
    const double per_sample = 8;
    double count = per_sample * (double)shape_count(&step->out->shape);
    for (int axis = 0; axis < 2; axis++)
        count *=
            (double)(attrs->samples ? attrs->samples
                                    : step->in[X].shape.dims[1 + axis] / attrs->bins[axis] + 1);
    return count;
}

static bool run(const struct step *step, struct error *err)
{
    const struct tensor *indices = &step->in[IMAGES];
    int64_t n_images = step->in[X].shape.dims[0];
    size_t *images = step->workspace;
    for (int64_t i = 0; i < indices->shape.dims[0]; i++) {
        int64_t image = indices->dtype == DTYPE_I64 ? ((const volatile int64_t *)indices->data)[i]
                                                    : ((const volatile int32_t *)indices->data)[i];
        if (image < 0 || image >= n_images)
            return error_set(err, ERROR_INVALID,
                             "batch index %" PRId64 " is out of range for %" PRId64 " images",
                             image, n_images);
        images[i] = (size_t)image;
    }
    /* Boxes are small as a rule, but a range of the largest must not take long either. */
    size_t n_bins = shape_span(&step->out->shape, 0, 3);
    double worst_cost = MIN(operations(step) / (double)n_bins / 1024, 1e9);
    size_t cost = MAX(1024 + 64 * (size_t)step->out->shape.dims[3], (size_t)worst_cost);
    step_parallel_ranges(step, n_bins, cost, pool_bins, step);
    return true;
}

const struct op op_roi_align = {
    .name = "RoiAlign",
    .min_inputs = 3,
    .max_inputs = 3,
    .traits = OP_COST_VARIES,
    .parameter_inputs = INPUT_BIT(BOXES) | INPUT_BIT(IMAGES),
    ATTRS(struct roi_align_attrs, ATTR_I64(struct roi_align_attrs, bins),
          ATTR_I64(struct roi_align_attrs, samples), ATTR_F32(struct roi_align_attrs, scale),
          ATTR_BOOL(struct roi_align_attrs, half_pixel),
          ATTR_BOOL(struct roi_align_attrs, takes_max)),
    .check = check,
    .infer = infer,
    .run = run,
    .workspace_bytes = workspace_bytes,
    .operations = operations,
};
