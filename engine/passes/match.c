#include "engine/passes/match.h"

#include <string.h>

#include "engine/ops/quantization.h"

struct node *match_unary(const struct value *value, enum unary_kind kind)
{
    struct node *node = value_made_by(value, &op_unary);
    return node && ((const struct unary *)node->attrs)->kind == kind ? node : NULL;
}

struct node *match_binary(const struct value *value, enum binary_kind kind)
{
    struct node *node = value_made_by(value, &op_binary);
    return node && binary_kind_of(node) == kind ? node : NULL;
}

static const struct value *if_used_once(const struct value *value)
{
    return value && value->n_uses == 1 ? value : NULL;
}

struct node *match_sole(const struct value *value, const struct op *op)
{
    return value_made_by(if_used_once(value), op);
}

struct node *match_sole_unary(const struct value *value, enum unary_kind kind)
{
    return match_unary(if_used_once(value), kind);
}

struct node *match_sole_binary(const struct value *value, enum binary_kind kind)
{
    return match_binary(if_used_once(value), kind);
}

bool match_scalar(const struct value *value, const struct value *beside, float *number)
{
    if (!value || !value->is_constant || value->type.dtype != DTYPE_F32 ||
        !type_is_single(&value->type) || value->type.rank > MAX(beside->type.rank, 0))
        return false;
    *number = *(const float *)value->type.data;
    return true;
}

struct value *match_with_scalar(const struct value *value, enum binary_kind kind, float *number)
{
    const struct node *node = match_binary(value, kind);
    size_t orders = kind == BINARY_ADD || kind == BINARY_MUL ? 2 : 1;
    for (size_t i = 0; node && i < orders; i++)
        if (match_scalar(node->inputs[!i], node->inputs[i], number))
            return node->inputs[i];
    return NULL;
}

bool match_size(const struct type *type, struct dim size)
{
    return type_is_single(type) && dim_same(type_element(type, 0), size);
}

bool match_weights(const struct value *value)
{
    enum { LONGEST_CHAIN = 4 };
    for (int i = 0; i < LONGEST_CHAIN; i++)
        if (value_made_by(value, &op_dequantize) || value_made_by(value, &op_transpose))
            value = value->producer->inputs[0];
    return value && value->is_constant;
}

bool match_same_shape(const struct value *a, const struct value *b)
{
    if (!a || !b || a->type.rank == RANK_UNKNOWN || a->type.rank != b->type.rank)
        return false;
    for (int axis = 0; axis < a->type.rank; axis++)
        if (!dim_same(a->type.dims[axis], b->type.dims[axis]))
            return false;
    return true;
}

bool match_transpose(const struct value *value, int64_t perm[MAX_RANK])
{
    const struct node *node = value_made_by(value, &op_transpose);
    if (!node || node->inputs[0]->type.rank == RANK_UNKNOWN ||
        (node->inputs[1] && !node->inputs[1]->is_constant))
        return false;
    int rank = value->type.rank;
    for (int axis = 0; axis < rank; axis++) {
        int64_t from = node->inputs[1] ? type_element(&node->inputs[1]->type, (size_t)axis).size
                                       : rank - 1 - axis;
        perm[axis] = from < 0 ? from + rank : from;
    }
    return true;
}

int64_t match_integer(const struct value *value, size_t index)
{
    struct tensor tensor = value ? value_tensor(value) : (struct tensor){0};
    return quantized_element(&tensor, index);
}

void *node_copy_attrs(struct graph *graph, const struct node *node)
{
    void *attrs = graph_alloc(graph, 1, node->op->attrs_bytes);
    return attrs ? memcpy(attrs, node->attrs, node->op->attrs_bytes) : NULL;
}

struct value **node_copy_inputs(struct graph *graph, const struct node *node)
{
    struct value **inputs = graph_alloc(graph, node->n_inputs, sizeof(struct value *));
    return inputs ? memcpy(inputs, node->inputs, node->n_inputs * sizeof(struct value *)) : NULL;
}
