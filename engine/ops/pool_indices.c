#include <math.h>

#include "engine/ops/operands.h"
#include "engine/ops/window.h"

static bool check(const struct inference *q, struct error *err)
{
    const struct pool_indices_attrs *attrs = q->attrs;
    q->out->dtype = DTYPE_I64;
    return check_f32_input(q, err) && sliding_check(&attrs->sliding, err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct pool_indices_attrs *attrs = q->attrs;
    const struct type *x = q->in[0];
    int n_axes = (int)attrs->sliding.n_axes;
    if (x->rank < 3 || x->rank > n_axes + 2)
        return error_set(err, ERROR_INVALID, "%s does not suit the kernel", type_text(x).text);
    type_copy_dims(q->out, x);
    for (int axis = 2; axis < x->rank; axis++) {
        int own = axis + n_axes - x->rank;
        struct window window = sliding_axis(&attrs->sliding, own);
        if (!window_infer(&window, 0, x->dims[axis], dim_const(attrs->sliding.kernel[own]),
                          attrs->ceil_mode, &q->out->dims[axis], err))
            return false;
    }
    return true;
}

struct search {
    const struct step *step;
    struct window_axis axes[MAX_SPATIAL_AXES]; /* depth, height and width */
};

/* The offset of the first of the largest. NaN wins, as it does in Pool. */
static int64_t find_largest(const float *x, const struct window_axis *axes,
                            const struct tap_range *taps)
{
    int64_t best = -1, count = taps[2].end - taps[2].begin;
    float largest = 0;
    for (int64_t i = 0; i < taps[0].end - taps[0].begin; i++) {
        for (int64_t j = 0; j < taps[1].end - taps[1].begin; j++) {
            int64_t row = (taps[0].first + i * axes[0].dilation) * axes[1].in + taps[1].first +
                          j * axes[1].dilation;
            int64_t at = row * axes[2].in + taps[2].first;
            for (int64_t k = 0; k < count; k++, at += axes[2].dilation) {
                bool wins = best < 0 || (!(x[at] <= largest) && !isnan(largest));
                largest = wins ? x[at] : largest;
                best = wins ? at : best;
            }
        }
    }
    return MAX(best, 0);
}

static void search_windows(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct search *search = context;
    const struct window_axis *axes = search->axes;
    const struct pool_indices_attrs *attrs = search->step->attrs;
    int64_t area = axes[1].in * axes[2].in, *y = search->step->out->data;
    for (int64_t i = (int64_t)begin; i < (int64_t)end;) {
        int64_t row = i / axes[2].out, plane = row / axes[1].out;
        int64_t origin = plane / axes[0].out * axes[0].in * area;
        struct tap_range taps[MAX_SPATIAL_AXES] = {window_taps(&axes[0], plane % axes[0].out),
                                                   window_taps(&axes[1], row % axes[1].out)};
        for (int64_t k = i % axes[2].out; k < axes[2].out && i < (int64_t)end; k++, i++) {
            taps[2] = window_taps(&axes[2], k);
            int64_t at = find_largest((const float *)search->step->in->data + origin, axes, taps);
            if (attrs->column_major && at)
                at = at / area +
                     (at % area / axes[2].in + at % axes[2].in * axes[1].in) * axes[0].in;
            y[i] = origin + at;
        }
    }
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct sliding *sliding = &((const struct pool_indices_attrs *)step->attrs)->sliding;
    const struct shape *x = &step->in->shape, *y = &step->out->shape;
    struct search search = {.step = step};
    size_t taps = 1;
    for (int i = 0; i < MAX_SPATIAL_AXES; i++) {
        int axis = x->rank - MAX_SPATIAL_AXES + i,
            own = (int)sliding->n_axes - MAX_SPATIAL_AXES + i;
        search.axes[i] = window_unit_axis();
        if (axis < 2)
            continue;
        struct window window = sliding_axis(sliding, own);
        search.axes[i] =
            window_resolve(&window, 0, x->dims[axis], sliding->kernel[own], y->dims[axis]);
        taps *= (size_t)MIN(sliding->kernel[own], x->dims[axis]);
    }
    step_parallel_ranges(step, shape_count(y), 16 * (taps + 1), search_windows, &search);
    return true;
}

static double operations(const struct step *step)
{
    const struct sliding *sliding = &((const struct pool_indices_attrs *)step->attrs)->sliding;
    const struct shape *x = &step->in->shape;
    double count = (double)shape_count(&step->out->shape);
    for (int axis = 2; axis < x->rank; axis++)
        count *= (double)MIN(sliding->kernel[axis + sliding->n_axes - x->rank], x->dims[axis]);
    return count;
}

const struct op op_pool_indices = {
    .name = "PoolIndices",
    .min_inputs = 1,
    .max_inputs = 1,
    ATTRS(struct pool_indices_attrs, SLIDING_ATTRS(struct pool_indices_attrs),
          ATTR_BOOL(struct pool_indices_attrs, ceil_mode),
          ATTR_BOOL(struct pool_indices_attrs, column_major)),
    .check = check,
    .infer = infer,
    .run = run,
    .operations = operations,
};
