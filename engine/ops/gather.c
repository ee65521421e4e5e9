#include <string.h>

#include "engine/ops/operands.h"

static bool check_index(int64_t index, int64_t size, struct error *err)
{
    return (index >= -size && index < size) || refuse_index(index, size, err);
}

static bool check_known_indices(const struct type *indices, struct dim size, struct error *err)
{
    int64_t count = indices->data || indices->has_elements ? list_length(indices) : 0;
    for (int64_t i = 0; dim_is_const(size) && i < count; i++) {
        struct dim index = type_element(indices, (size_t)i);
        if (dim_is_const(index) && !check_index(index.size, size.size, err))
            return false;
    }
    return true;
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct axis_attrs *attrs = q->attrs;
    const struct type *x = q->in[0], *indices = q->in[1];
    struct type *y = q->out;
    int axis;
    if (!axis_resolve(attrs->axis, x->rank, &axis, err) ||
        !type_set_rank(y, x->rank - 1 + indices->rank, err) ||
        !check_known_indices(indices, x->dims[axis], err))
        return false;
    for (int i = 0; i < y->rank; i++) {
        if (i >= axis && i < axis + indices->rank)
            y->dims[i] = indices->dims[i - axis];
        else
            y->dims[i] = x->dims[i < axis ? i : i + 1 - indices->rank];
    }

    for (size_t i = 0; x->rank == 1 && type_is_static(x) && i < elements_capacity(y); i++) {
        struct dim index = type_element(indices, i);
        int64_t place = index.size + (index.size < 0 ? x->dims[0].size : 0);
        if (dim_is_const(index))
            elements_set(y, i, type_element(x, (size_t)place));
    }
    return true;
}

struct gathering {
    char *y;
    const char *x;
    struct tensor indices;
    size_t n_indices, axis_size, slice_bytes;
};

/* With `bytes` constant, each memcpy is one move. */
static ALWAYS_INLINE void gather_slices(struct gathering g, size_t begin, size_t end, size_t bytes)
{
    size_t first_slice = begin / g.n_indices * g.axis_size, i = begin % g.n_indices;
    for (size_t slice = begin; slice < end; slice++) {
        int64_t index = list_at(&g.indices, i);
        size_t place = (size_t)index + (index < 0 ? g.axis_size : 0);
        memcpy(g.y + slice * bytes, g.x + (first_slice + place) * bytes, bytes);
        if (++i == g.n_indices) {
            i = 0;
            first_slice += g.axis_size;
        }
    }
}

static void gather_range(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct gathering *g = context;
    if (g->slice_bytes == 1)
        gather_slices(*g, begin, end, 1);
    else if (g->slice_bytes == 4)
        gather_slices(*g, begin, end, 4);
    else
        gather_slices(*g, begin, end, g->slice_bytes);
}

static bool run(const struct step *step, struct error *err)
{
    const struct axis_attrs *attrs = step->attrs;
    const struct tensor *x = &step->in[0], *indices = &step->in[1];
    int axis = axis_from_start(attrs->axis, x->shape.rank);
    struct gathering g = {
        .y = step->out->data,
        .x = x->data,
        .indices = *indices,
        .n_indices = shape_count(&indices->shape),
        .axis_size = (size_t)x->shape.dims[axis],
        .slice_bytes = shape_span(&x->shape, axis + 1, x->shape.rank) * dtype_size(x->dtype),
    };
    for (size_t i = 0; i < g.n_indices; i++)
        if (!check_index(list_at(indices, i), x->shape.dims[axis], err))
            return false;
    step_parallel_ranges(step, shape_span(&x->shape, 0, axis) * g.n_indices,
                         2 * g.slice_bytes + sizeof(int64_t), gather_range, &g);
    return true;
}

static bool is_window(const struct step *step, size_t *offset_bytes)
{
    const struct tensor *x = &step->in[0], *indices = &step->in[1];
    int axis = axis_from_start(((const struct axis_attrs *)step->attrs)->axis, x->shape.rank);
    if (!indices->data || shape_count(&indices->shape) != 1 || shape_span(&x->shape, 0, axis) != 1)
        return false;
    int64_t index = list_at(indices, 0), size = x->shape.dims[axis];
    if (index < -size || index >= size)
        return false; /* the run reports it */
    *offset_bytes = (size_t)(index < 0 ? index + size : index) * tensor_bytes(step->out);
    return true;
}

static int row_axis(const struct node *node, const int *input_axes)
{
    const struct axis_attrs *attrs = node->attrs;
    int axis = axis_from_start(attrs->axis, node->inputs[0]->type.rank);
    int in_data = input_axes[0], in_indices = input_axes[1];
    if (in_data == ROWS_ABSENT && in_indices >= 0)
        return axis + in_indices;
    if (in_data < 0 || in_data == axis || in_indices != ROWS_ABSENT)
        return ROWS_MIXED;
    return in_data < axis ? in_data : in_data - 1 + node->inputs[1]->type.rank;
}

const struct op op_gather = {
    .name = "Gather",
    .min_inputs = 2,
    .max_inputs = 2,
    .traits = OP_MOVES_ELEMENTS,
    .parameter_inputs = INPUT_BIT(1),
    ATTRS(struct axis_attrs, ATTR_I64(struct axis_attrs, axis)),
    .check = check_indices_input,
    .infer = infer,
    .run = run,
    .is_window = is_window,
    .row_axis = row_axis,
};
