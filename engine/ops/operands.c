#include "engine/ops/operands.h"

#include <inttypes.h>

const struct type *const *operands_of_step(struct operands *operands, const struct step *step)
{
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        operands->in[i] = NULL;
        if (i >= step->n_in || step->in[i].dtype == DTYPE_NONE)
            continue;
        operands->storage[i] = type_from_shape(step->in[i].dtype, &step->in[i].shape);
        operands->storage[i].data = step->in[i].data;
        operands->in[i] = &operands->storage[i];
    }
    return operands->in;
}

const struct type *const *operands_of_node(struct operands *operands, const struct node *node)
{
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        operands->in[i] = i < node->n_inputs && node->inputs[i] ? &node->inputs[i]->type : NULL;
    return operands->in;
}

bool axis_resolve(int64_t axis, int rank, int *resolved, struct error *err)
{
    if (axis < -rank || axis >= rank)
        return error_set(err, ERROR_INVALID, "axis %" PRId64 " is out of range for rank %d", axis,
                         rank);
    *resolved = axis_from_start(axis, rank);
    return true;
}

bool list_check(const struct type *list, const char *name, struct error *err)
{
    if (list && ((list->dtype != DTYPE_I32 && list->dtype != DTYPE_I64) || list->rank > 1))
        return error_set(err, ERROR_INVALID, "%s must be a vector of i32 or i64, not %s", name,
                         type_text(list).text);
    return true;
}

int64_t list_length(const struct type *list)
{
    return type_is_static(list) ? type_span(list, 0, list->rank).size : -1;
}

bool list_is_known(const struct type *list)
{
    int64_t length = list_length(list);
    for (int64_t i = 0; i < length; i++)
        if (!dim_is_const(type_element(list, (size_t)i)))
            return false;
    return length >= 0;
}

bool axes_resolve(const struct type *list, int rank, bool may_repeat, unsigned *axes,
                  struct error *err)
{
    *axes = 0;
    int64_t length = list->data ? list_length(list) : MIN(list_length(list), MAX_RANK);
    for (int64_t i = 0; i < length; i++) {
        struct dim element = type_element(list, (size_t)i);
        int axis;
        if (!dim_is_const(element))
            continue;
        if (!axis_resolve(element.size, rank, &axis, err))
            return false;
        if (*axes & AXIS_BIT(axis) && !may_repeat)
            return error_set(err, ERROR_INVALID, "axis %d is listed twice", axis);
        *axes |= AXIS_BIT(axis);
    }
    return true;
}

bool type_set_rank(struct type *type, int64_t rank, struct error *err)
{
    if (rank > MAX_RANK)
        return error_set(err, ERROR_UNSUPPORTED, "rank %" PRId64 " is above the limit of %d", rank,
                         MAX_RANK);
    type->rank = (int)rank;
    for (int axis = 0; axis < rank; axis++)
        type->dims[axis] = dim_unknown();
    return true;
}

size_t elements_capacity(const struct type *type)
{
    if ((type->dtype != DTYPE_I32 && type->dtype != DTYPE_I64) || type->rank > 1)
        return 0;
    int64_t length = list_length(type);
    return length > 0 && length <= MAX_RANK ? (size_t)length : 0;
}

void elements_set(struct type *type, size_t index, struct dim element)
{
    if (element.symbol == SYMBOL_UNKNOWN ||
        (type->dtype == DTYPE_I32 && element.size != (int32_t)element.size))
        return;
    for (size_t i = 0; !type->has_elements && i < MAX_RANK; i++)
        type->elements[i] = dim_unknown();
    type->has_elements = true;
    type->elements[index] = element;
}

const char *dtype_attr_name(int dtype)
{
    return (size_t)dtype < DTYPE_COUNT ? dtype_name((enum dtype)dtype) : NULL;
}

bool refuse_dtype(enum dtype dtype, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED, "element type %s is not supported", dtype_name(dtype));
}

bool refuse_index(int64_t index, int64_t size, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size);
}

bool check_byte_table(const struct type *table, struct error *err)
{
    return (table->rank == 1 && dim_is(table->dims[0], 256)) ||
           error_set(err, ERROR_INVALID, "the table is %s, not of 256", type_text(table).text);
}

bool check_same_dtype(const struct type *a, const struct type *b, struct error *err)
{
    if (a->dtype != b->dtype)
        return error_set(err, ERROR_INVALID, "the inputs' types differ: %s and %s",
                         dtype_name(a->dtype), dtype_name(b->dtype));
    return true;
}

bool check_f32_input(const struct inference *q, struct error *err)
{
    return q->in[0]->dtype == DTYPE_F32 || refuse_dtype(q->in[0]->dtype, err);
}

bool check_f32_inputs(const struct inference *q, struct error *err)
{
    for (size_t i = 0; i < q->n_in; i++)
        if (q->in[i] && q->in[i]->dtype != DTYPE_F32)
            return refuse_dtype(q->in[i]->dtype, err);
    return true;
}

bool check_indices_input(const struct inference *q, struct error *err)
{
    enum dtype dtype = q->in[1]->dtype;
    if (dtype != DTYPE_I32 && dtype != DTYPE_I64)
        return error_set(err, ERROR_UNSUPPORTED, "the indices are %s, not i32 or i64",
                         dtype_name(dtype));
    return true;
}

bool infer_same_shape(const struct inference *q, struct error *err UNUSED)
{
    type_copy_dims(q->out, q->in[0]);
    return true;
}

bool infer_broadcast(const struct inference *q, struct error *err)
{
    type_copy_dims(q->out, q->in[0]);
    for (size_t i = 1; i < q->n_in; i++)
        if (!type_broadcast(q->out, q->in[i], err))
            return false;
    return true;
}

bool infer_image(const struct inference *q, struct error *err)
{
    if (q->in[0]->rank == RANK_UNKNOWN)
        return type_set_rank(q->out, 4, err);
    if (q->in[0]->rank != 4)
        return error_set(err, ERROR_INVALID, "the input, %s, does not have rank 4",
                         type_text(q->in[0]).text);
    return infer_same_shape(q, err);
}

bool check_shape(const struct type *given, const char *name, const struct type *wanted,
                 struct error *err)
{
    for (int axis = 0; given && axis < wanted->rank; axis++)
        if (given->rank != wanted->rank || dim_conflict(given->dims[axis], wanted->dims[axis]))
            return error_set(err, ERROR_INVALID, "%s should be %s, not %s", name,
                             type_text(wanted).text, type_text(given).text);
    return true;
}

unsigned mixes_last_axis(const struct node *node)
{
    return AXIS_BIT(node->outputs[0]->type.rank - 1);
}
