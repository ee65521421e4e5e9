#include "daemon/image/axis.h"

#include <math.h>

static double triangle(double x)
{
    return x < 1 ? 1 - x : 0;
}

/* Keys's, with a = -0.5. */
static double cubic(double x)
{
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double lanczos(double x)
{
    return x < 3 ? sinc(x) * sinc(x / 3) : 0;
}

static const struct filter {
    double (*at)(double distance);
    double radius;
} filters[] = {
    [IMAGE_BILINEAR] = {triangle, 1},
    [IMAGE_BICUBIC] = {cubic, 2},
    [IMAGE_NEAREST] = {NULL, 0},
    [IMAGE_LANCZOS] = {lanczos, 3},
};

/* Decoded pixels for each resized one. */
static double step_of(const struct axis *axis)
{
    return axis->extent / (double)axis->resized;
}

static double radius_of(const struct axis *axis)
{
    return filters[axis->filter].radius * fmax(step_of(axis), 1);
}

void axis_place(struct axis *axis, int64_t offset, int64_t resized, int64_t tensor_size)
{
    axis->resized = (size_t)resized;
    axis->skipped = (size_t)MAX(-offset, 0);
    axis->start = (size_t)MAX(offset, 0);
    axis->count = (size_t)MIN(offset + resized, tensor_size) - axis->start;
    axis->taps = MIN((size_t)ceil(radius_of(axis)) * 2 + 1, axis->decoded);
}

static struct pixel_span weigh_around(const struct axis *axis, double centre, int32_t *weights)
{
    double (*filter)(double) = filters[axis->filter].at;
    double radius = radius_of(axis), narrowing = 1 / fmax(step_of(axis), 1), sum = 0;
    size_t first = (size_t)fmax(centre - radius + 0.5, 0);
    size_t end = MIN((size_t)(centre + radius + 0.5), MIN(axis->decoded, first + axis->taps));
    for (size_t i = first; i < end; i++)
        sum += filter(fabs(((double)i - centre + 0.5) * narrowing));

    struct pixel_span span = {.first = (uint32_t)first};
    for (size_t i = first; i < end; i++) { /* without the zeros at either end */
        double share = filter(fabs(((double)i - centre + 0.5) * narrowing)) / sum;
        int32_t weight = (int32_t)lround(share * (1 << PIXEL_WEIGHT_BITS));
        if (weight && !span.count)
            span.first = (uint32_t)i;
        if (weight || span.count)
            weights[i - span.first] = weight;
        if (weight)
            span.count = (uint32_t)(i - span.first + 1);
    }
    return span;
}

static size_t stored_index(const struct axis *axis, size_t shown)
{
    return axis->is_reversed ? axis->count - 1 - shown : shown;
}

/* Many centres fall between two pixels. Adding up the steps, rather than multiplying, rounds those
 * the way that Pillow does. */
static void pick_nearest(struct axis *axis)
{
    double step = step_of(axis), centre = step / 2;
    size_t added = MIN(axis->skipped, IMAGE_MAX_TENSOR_SIDE);
    for (size_t i = 0; i < added; i++)
        centre += step;
    centre += (double)(axis->skipped - added) * step;
    for (size_t i = 0; i < axis->count; i++) {
        size_t upright = MIN((size_t)centre, axis->decoded - 1), at = stored_index(axis, i);
        size_t stored = axis->is_reversed ? axis->decoded - 1 - upright : upright;
        axis->spans[at] = (struct pixel_span){(uint32_t)stored, 1};
        axis->weights[at] = 1 << PIXEL_WEIGHT_BITS;
        centre += step;
    }
}

static void weigh_neighbours(struct axis *axis)
{
    for (size_t i = 0; i < axis->count; i++) {
        size_t at = stored_index(axis, i);
        double centre = ((double)(axis->skipped + i) + 0.5) * step_of(axis);
        axis->spans[at] = weigh_around(axis, axis->is_reversed ? axis->extent - centre : centre,
                                       axis->weights + at * axis->taps);
    }
}

void axis_weigh(struct axis *axis)
{
    if (axis->filter == IMAGE_NEAREST)
        pick_nearest(axis);
    else
        weigh_neighbours(axis);
    axis->first = axis->decoded;
    axis->end = 0;
    for (size_t i = 0; i < axis->count; i++) {
        axis->first = MIN(axis->first, axis->spans[i].first);
        axis->end = MAX(axis->end, (size_t)axis->spans[i].first + axis->spans[i].count);
    }
}
