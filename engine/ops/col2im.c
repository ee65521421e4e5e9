#include <string.h>

#include "engine/ops/operands.h"
#include "engine/ops/window.h"

enum { COLUMNS, IMAGE_SIZES, BLOCK_SIZES };

static const struct sliding *sliding_of(const void *attrs)
{
    return &((const struct col2im_attrs *)attrs)->sliding;
}

static bool check(const struct inference *q, struct error *err)
{
    return check_f32_input(q, err) && list_check(q->in[IMAGE_SIZES], "image_shape", err) &&
           list_check(q->in[BLOCK_SIZES], "block_shape", err) &&
           sliding_check(sliding_of(q->attrs), err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct sliding *sliding = sliding_of(q->attrs);
    const struct type *x = q->in[COLUMNS];
    if (x->rank != 3 || list_length(q->in[IMAGE_SIZES]) != sliding->n_axes ||
        list_length(q->in[BLOCK_SIZES]) != sliding->n_axes)
        return error_set(err, ERROR_INVALID, "it needs an input of rank 3, and sizes for %d axes",
                         (int)sliding->n_axes);
    q->out->rank = (int)sliding->n_axes + 2;
    struct dim taps = dim_const(1), blocks = dim_const(1), count;
    bool is_known = true;
    for (int axis = 0; axis < sliding->n_axes; axis++) {
        struct dim size = type_element(q->in[IMAGE_SIZES], (size_t)axis);
        struct dim block = type_element(q->in[BLOCK_SIZES], (size_t)axis);
        struct window window = sliding_axis(sliding, axis);
        if (size.size < 0 || size.size > MAX_ELEMENTS)
            return error_set(err, ERROR_INVALID, "image_shape is out of range");
        if (!window_infer(&window, 0, size, block, false, &count, err))
            return false;
        q->out->dims[2 + axis] = size;
        is_known &= dim_is_const(count);
        taps = dim_mul(taps, block);
        blocks = dim_mul(blocks, count);
    }
    q->out->dims[0] = x->dims[0];
    q->out->dims[1] = dim_div(x->dims[1], taps);
    if (is_known && type_is_static(x) &&
        (!dim_is_const(q->out->dims[1]) || !dim_same(blocks, x->dims[2])))
        return error_set(err, ERROR_INVALID, "the input, %s, does not hold such blocks",
                         type_text(x).text);
    return true;
}

struct folding {
    const struct step *step;
    struct window_axis axes[MAX_SPATIAL_AXES]; /* depth, height and width; `out` counts blocks */
};

/* The block that has its `tap` at that place, or -1. */
static int64_t block_at(const struct window_axis *axis, int64_t place, int64_t tap)
{
    int64_t origin = place + axis->before - tap * axis->dilation;
    bool exists = origin >= 0 && origin % axis->stride == 0 && origin / axis->stride < axis->out;
    return exists ? origin / axis->stride : -1;
}

/* Adds one row of blocks' taps, which lie `tap_step` apart. */
static void add_blocks(float *y, const float *x, size_t tap_step, const struct window_axis *across)
{
    for (int64_t tap = 0; tap < across->kernel; tap++, x += tap_step) {
        int64_t at = tap * across->dilation - across->before;
        for (int64_t block = 0; block < across->out && at < across->in;
             block++, at += across->stride)
            if (at >= 0)
                y[at] += x[block];
    }
}

static void fold_rows(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct folding *folding = context;
    const struct window_axis *deep = folding->axes, *down = deep + 1, *across = deep + 2;
    int64_t blocks = deep->out * down->out * across->out;
    for (int64_t row = (int64_t)begin; row < (int64_t)end; row++) {
        float *y = (float *)folding->step->out->data + row * across->in;
        memset(y, 0, (size_t)across->in * sizeof *y);
        int64_t plane = row / down->in, taps = deep->kernel * down->kernel;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t layer = block_at(deep, plane % deep->in, tap / down->kernel);
            int64_t line = block_at(down, row % down->in, tap % down->kernel);
            const float *x = folding->step->in[COLUMNS].data;
            if (layer >= 0 && line >= 0)
                add_blocks(y,
                           x + (plane / deep->in * taps + tap) * across->kernel * blocks +
                               (layer * down->out + line) * across->out,
                           (size_t)blocks, across);
        }
    }
}

/* Each row of the output looks at every tap, whether or not a block puts it there. */
static size_t count_taps(const struct step *step)
{
    return (size_t)(step->in[COLUMNS].shape.dims[1] / MAX(step->out->shape.dims[1], 1));
}

static bool run(const struct step *step, struct error *err)
{
    const struct sliding *sliding = sliding_of(step->attrs);
    const struct shape *y = &step->out->shape;
    struct operands operands;
    const struct type *sizes = operands_of_step(&operands, step)[BLOCK_SIZES];
    struct folding folding = {step, {window_unit_axis()}};
    for (int axis = 0; axis < sliding->n_axes; axis++) {
        struct window window = sliding_axis(sliding, axis);
        struct dim block = type_element(sizes, (size_t)axis), count;
        if (!window_infer(&window, 0, dim_const(y->dims[2 + axis]), block, false, &count, err))
            return false;
        folding.axes[MAX_SPATIAL_AXES - sliding->n_axes + axis] =
            window_resolve(&window, 0, y->dims[2 + axis], block.size, count.size);
    }
    size_t rows = shape_span(y, 0, y->rank - 1);
    size_t row_bytes = (tensor_bytes(step->in) + tensor_bytes(step->out)) / rows;
    step_parallel_ranges(step, rows, row_bytes + sizeof(float) * count_taps(step), fold_rows,
                         &folding);
    return true;
}

static double operations(const struct step *step)
{
    const struct shape *y = &step->out->shape;
    return (double)shape_span(y, 0, y->rank - 1) * (double)count_taps(step) +
           (double)shape_count(&step->in[COLUMNS].shape);
}

static int row_axis(const struct node *node UNUSED, const int *input_axes)
{
    return input_axes[COLUMNS] == 0 && input_axes[BLOCK_SIZES] == ROWS_ABSENT ? 0 : ROWS_MIXED;
}

const struct op op_col2im = {
    .name = "Col2Im",
    .min_inputs = 3,
    .max_inputs = 3,
    .deciding_inputs = INPUT_BIT(IMAGE_SIZES) | INPUT_BIT(BLOCK_SIZES),
    .parameter_inputs = INPUT_BIT(IMAGE_SIZES) | INPUT_BIT(BLOCK_SIZES),
    ATTRS(struct col2im_attrs, SLIDING_ATTRS(struct col2im_attrs)),
    .check = check,
    .infer = infer,
    .run = run,
    .operations = operations,
    .row_axis = row_axis,
};
