/* engine/ops/window.h: the geometry that convolution and pooling share. */
#pragma once
#include "engine/ops/ops.h"

const char *padding_name(int padding);

#define WINDOW_ATTRS(type)                                                         \
    ATTR_NAMED("strides", ATTR_KIND_I64, type, window.strides, NULL),              \
        ATTR_NAMED("dilations", ATTR_KIND_I64, type, window.dilations, NULL),      \
        ATTR_NAMED("padding", ATTR_KIND_ENUM, type, window.padding, padding_name), \
        ATTR_NAMED("before", ATTR_KIND_I64, type, window.pads_before, NULL),       \
        ATTR_NAMED("after", ATTR_KIND_I64, type, window.pads_after, NULL)

/* Checks strides, dilations and pads. */
bool window_check(const struct window *window, struct error *err);

#define SLIDING_ATTRS(type)                                                         \
    ATTR_NAMED("axes", ATTR_KIND_I64, type, sliding.n_axes, NULL),                  \
        ATTR_NAMED("kernel", ATTR_KIND_I64, type, sliding.kernel, NULL),            \
        ATTR_NAMED("strides", ATTR_KIND_I64, type, sliding.strides, NULL),          \
        ATTR_NAMED("dilations", ATTR_KIND_I64, type, sliding.dilations, NULL),      \
        ATTR_NAMED("padding", ATTR_KIND_ENUM, type, sliding.padding, padding_name), \
        ATTR_NAMED("before", ATTR_KIND_I64, type, sliding.before, NULL),            \
        ATTR_NAMED("after", ATTR_KIND_I64, type, sliding.after, NULL)

bool sliding_check(const struct sliding *sliding, struct error *err);
/* One of its axes, as the height of a window. */
struct window sliding_axis(const struct sliding *sliding, int axis);

/* The output's size along spatial axis 0 or 1. */
bool window_infer(const struct window *window, int axis, struct dim in, struct dim kernel,
                  bool ceil_mode, struct dim *out, struct error *err);

/* Tap k of output i reads position i * stride - before + k * dilation. */
struct window_axis {
    int64_t in, out, kernel, stride, dilation, before, after;
};

/* Stands in for an axis that an image lacks. */
static inline struct window_axis window_unit_axis(void)
{
    return (struct window_axis){
        .in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1, .before = 0, .after = 0};
}

/* For sizes that window_infer has accepted. */
struct window_axis window_resolve(const struct window *window, int axis, int64_t in, int64_t kernel,
                                  int64_t out);

/* The taps of one output that fall inside the image; `first` is the position of tap `begin`. */
struct tap_range {
    int64_t begin, end, first;
};

static inline struct tap_range window_taps(const struct window_axis *axis, int64_t output)
{
    int64_t origin = output * axis->stride - axis->before, step = axis->dilation;
    struct tap_range taps = {0, axis->kernel, origin};
    if (origin < 0) {
        taps.begin = MIN((step - 1 - origin) / step, axis->kernel);
        taps.first += taps.begin * step;
    }
    if (origin + (axis->kernel - 1) * step >= axis->in)
        taps.end = MAX((axis->in - origin + step - 1) / step, taps.begin);
    return taps;
}
