#include <inttypes.h>

#include "engine/ops/copy.h"
#include "engine/ops/operands.h"

enum { X, STARTS, ENDS, AXES, STEPS };

/* What is taken of one axis. */
struct cut {
    struct dim size;
    bool is_whole; /* everything, in order */
    int64_t start, step;
};

static int64_t clamp_position(int64_t position, int64_t size, int64_t lowest, int64_t highest)
{
    position += position < 0 ? size : 0;
    return MIN(MAX(position, lowest), highest);
}

static struct cut cut_constant(int64_t size, int64_t start, int64_t end, int64_t step)
{
    bool forward = step > 0;
    start = clamp_position(start, size, 0, forward ? size : size - 1);
    end = forward ? clamp_position(end, size, 0, size) : clamp_position(end, size, -1, size - 1);
    int64_t count = 0;
    if (forward ? end > start : end < start)
        count = (end - start + (forward ? -1 : 1)) / step + 1;
    step = count > 1 ? step : 1; /* one that is never taken may be huge */
    return (struct cut){dim_const(count), count == size && step == 1, count ? start : 0, step};
}

static struct cut cut_axis(struct dim size, struct dim start, struct dim end, struct dim step)
{
    if (dim_is_const(size) && dim_is_const(start) && dim_is_const(end) && dim_is_const(step))
        return cut_constant(size.size, start.size, end.size, step.size);
    /* Exporters write the greatest i32 or i64 for "to the end". */
    bool is_whole = dim_is(start, 0) && dim_is(step, 1) &&
                    (dim_same(end, size) || (dim_is_const(end) && end.size >= INT32_MAX));
    return (struct cut){.size = is_whole ? size : dim_unknown(), .is_whole = is_whole, .step = 1};
}

/* The lists' common length, or -1 if none of them shows it. */
static bool count_cuts(const struct type *const *in, int64_t *count, struct error *err)
{
    *count = -1;
    for (int i = STARTS; i <= STEPS; i++) {
        int64_t length = in[i] ? list_length(in[i]) : -1;
        if (length >= 0 && *count >= 0 && length != *count)
            return error_set(err, ERROR_INVALID, "starts, ends, axes and steps differ in length");
        *count = MAX(*count, length);
    }
    if (*count > in[X]->rank)
        return error_set(err, ERROR_INVALID, "%" PRId64 " axes are too many for rank %d", *count,
                         in[X]->rank);
    return true;
}

static bool resolve(const struct type *const *in, struct cut *cuts, struct error *err)
{
    const struct type *x = in[X];
    int64_t count;
    unsigned listed;
    if (!count_cuts(in, &count, err) ||
        (in[AXES] && !axes_resolve(in[AXES], x->rank, false, &listed, err)))
        return false;
    bool knows_axes = count >= 0 && (!in[AXES] || list_is_known(in[AXES]));
    for (int axis = 0; axis < x->rank; axis++)
        cuts[axis] = knows_axes ? (struct cut){x->dims[axis], true, 0, 1}
                                : (struct cut){.size = dim_unknown()};

    for (size_t i = 0; (int64_t)i < count; i++) {
        struct dim step = in[STEPS] ? type_element(in[STEPS], i) : dim_const(1);
        if (dim_is(step, 0))
            return error_set(err, ERROR_INVALID, "a step is 0");
        if (!knows_axes)
            continue;
        int axis = in[AXES] ? axis_from_start(type_element(in[AXES], i).size, x->rank) : (int)i;
        cuts[axis] =
            cut_axis(x->dims[axis], type_element(in[STARTS], i), type_element(in[ENDS], i), step);
    }
    return true;
}

static bool check(const struct inference *q, struct error *err)
{
    return list_check(q->in[STARTS], "starts", err) && list_check(q->in[ENDS], "ends", err) &&
           list_check(q->in[AXES], "axes", err) && list_check(q->in[STEPS], "steps", err);
}

static bool infer(const struct inference *q, struct error *err)
{
    struct cut cuts[MAX_RANK] = {0};
    if (!resolve(q->in, cuts, err))
        return false;
    q->out->rank = q->in[X]->rank;
    for (int axis = 0; axis < q->out->rank; axis++)
        q->out->dims[axis] = cuts[axis].size;
    for (size_t i = 0; i < elements_capacity(q->out); i++)
        elements_set(q->out, i,
                     type_element(q->in[X], (size_t)(cuts->start + (int64_t)i * cuts->step)));
    return true;
}

static unsigned cut_axes(const struct type *const *in)
{
    struct cut cuts[MAX_RANK] = {0};
    struct error ignored;
    if (!resolve(in, cuts, &ignored))
        return ALL_AXES;
    unsigned axes = 0;
    for (int axis = 0; axis < in[X]->rank; axis++)
        axes |= cuts[axis].is_whole ? 0 : AXIS_BIT(axis);
    return axes;
}

static bool is_view(const struct step *step)
{
    struct operands operands;
    return cut_axes(operands_of_step(&operands, step)) == 0;
}

/* Entry i of the lists, and its axis. This reads them directly: for the gates of an unrolled cell,
 * `resolve` costs more than the copy. */
static struct cut listed_cut(const struct step *step, size_t i, int *axis)
{
    const struct tensor *in = step->in;
    int64_t listed_axis = in[AXES].dtype == DTYPE_NONE ? (int64_t)i : list_at(&in[AXES], i);
    *axis = axis_from_start(listed_axis, in[X].shape.rank);
    return cut_constant(in[X].shape.dims[*axis], list_at(&in[STARTS], i), list_at(&in[ENDS], i),
                        in[STEPS].dtype == DTYPE_NONE ? 1 : list_at(&in[STEPS], i));
}

/* One stretch has single elements along the outer axes, and all of those along the inner ones. */
static bool is_window(const struct step *step, size_t *offset_bytes)
{
    const struct tensor *in = step->in;
    const struct shape *x = &in[X].shape, *y = &step->out->shape;
    for (int axis = 0; axis < x->rank; axis++)
        if (y->dims[axis] != x->dims[axis] && shape_span(y, 0, axis) > 1)
            return false;
    for (size_t i = 0; i < shape_count(&in[STARTS].shape); i++) {
        int axis;
        struct cut cut = listed_cut(step, i, &axis);
        if (cut.step != 1 && y->dims[axis] > 1)
            return false;
        *offset_bytes +=
            (size_t)cut.start * shape_span(x, axis + 1, x->rank) * dtype_size(in[X].dtype);
    }
    return true;
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct tensor *in = step->in;
    struct copy copy = copy_between(step->out, &in[X], &step->out->shape);
    for (size_t i = 0; i < shape_count(&in[STARTS].shape); i++) {
        int axis;
        struct cut cut = listed_cut(step, i, &axis);
        copy_advance(&copy, COPY_FROM, axis, cut.start);
        copy.walk.axes[axis].strides[COPY_FROM] *= cut.step;
    }
    if (copy.to != copy.from)
        copy_run(step, copy);
    return true;
}

static unsigned mixed_axes(const struct node *node)
{
    struct operands operands;
    return cut_axes(operands_of_node(&operands, node));
}

static bool permute(struct graph *graph, const struct node *node, const int64_t *perm,
                    void *attrs UNUSED, struct value **inputs)
{
    const struct value *listed = node->inputs[AXES];
    int64_t count = list_length(&node->inputs[STARTS]->type), axes[MAX_RANK];
    if (count < 0 || (listed && !list_is_known(&listed->type)))
        return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = listed ? type_element(&listed->type, (size_t)i).size : i;
        axes[i] = perm[axis_from_start(axis, node->inputs[X]->type.rank)];
    }
    inputs[AXES] = graph_vector_i64(graph, axes, (size_t)count);
    return inputs[AXES] != NULL;
}

const struct op op_slice = {
    .name = "Slice",
    .min_inputs = 3,
    .max_inputs = 5,
    .traits = OP_MOVES_ELEMENTS,
    .deciding_inputs = INPUT_BIT(STARTS) | INPUT_BIT(ENDS) | INPUT_BIT(AXES) | INPUT_BIT(STEPS),
    .parameter_inputs = INPUT_BIT(STARTS) | INPUT_BIT(ENDS) | INPUT_BIT(AXES) | INPUT_BIT(STEPS),
    .check = check,
    .infer = infer,
    .run = run,
    .is_view = is_view,
    .is_window = is_window,
    .mixed_axes = mixed_axes,
    .permute = permute,
};
