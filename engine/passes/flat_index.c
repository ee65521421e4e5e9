#include "engine/passes/flat_index.h"

#include "engine/ops/ops.h"
#include "engine/ops/view.h"
#include "engine/passes/match.h"

static bool is_single(const struct value *value, struct dim number)
{
    return type_is_single(&value->type) && dim_same(type_element(&value->type, 0), number);
}

static bool differ_only_by_ones(const struct type *a, const struct type *b)
{
    for (int in_a = 0, in_b = 0;; in_a++, in_b++) {
        while (in_a < a->rank && dim_is(a->dims[in_a], 1))
            in_a++;
        while (in_b < b->rank && dim_is(b->dims[in_b], 1))
            in_b++;
        if (in_a >= a->rank || in_b >= b->rank)
            return in_a == a->rank && in_b == b->rank;
        if (!dim_same(a->dims[in_a], b->dims[in_b]))
            return false;
    }
}

static int follow_range(const struct node *node, int axis, struct dim rows, struct flat_index *y)
{
    const struct type *out = &node->outputs[0]->type;
    if (out->dtype != DTYPE_I64 || !is_single(node->inputs[0], dim_const(0)) ||
        !is_single(node->inputs[2], dim_const(1)))
        return axis;
    if (is_single(node->inputs[1], rows)) {
        y->kind = FLAT_ROW_NUMBERS;
        return 0;
    }
    if (axis == ROWS_ABSENT)
        *y = (struct flat_index){FLAT_POSITIONS, .length = out->dims[0]};
    return axis;
}

static int follow_view(const struct flat_index *x, const struct node *node, const int *input_axes,
                       int axis, struct flat_index *y)
{
    const struct type *out = &node->outputs[0]->type;
    if (x->kind == FLAT_JOINED) {
        bool restores = out->rank >= 1 && dim_same(out->dims[0], x->source->dims[0]) &&
                        differ_only_by_ones(out, x->source);
        return restores ? 0 : ROWS_MIXED;
    }
    bool has_fixed_shape = node->n_inputs < 2 || input_axes[1] == ROWS_ABSENT;
    if (x->kind == FLAT_NONE && axis == ROWS_MIXED && input_axes[0] == 0 && has_fixed_shape) {
        *y = (struct flat_index){FLAT_JOINED, .source = &node->inputs[0]->type};
        return 0;
    }
    *y = *x;
    return axis;
}

static bool follow_binary(const struct flat_index *facts, const struct node *node,
                          const int *input_axes, struct flat_index *y)
{
    for (size_t i = 0; i < 2; i++) {
        const struct value *other = node->inputs[!i];
        const struct flat_index *a = &facts[node->inputs[i]->id], *b = &facts[other->id];
        if (input_axes[!i] != ROWS_ABSENT)
            continue;
        if (binary_kind_of(node) == BINARY_MUL && a->kind == FLAT_ROW_NUMBERS &&
            type_is_single(&other->type))
            *y = (struct flat_index){FLAT_ROW_STARTS, .length = type_element(&other->type, 0)};
        if (binary_kind_of(node) == BINARY_ADD && a->kind == FLAT_ROW_STARTS &&
            b->kind == FLAT_POSITIONS && dim_same(a->length, b->length))
            *y = (struct flat_index){FLAT_PLACES, .length = a->length};
    }
    return y->kind != FLAT_NONE;
}

static bool gathers_within_rows(const struct flat_index *facts, const struct node *node,
                                struct dim rows)
{
    const struct type *table = &node->inputs[0]->type;
    const struct flat_index *x = &facts[node->inputs[0]->id], *at = &facts[node->inputs[1]->id];
    return x->kind == FLAT_JOINED && at->kind == FLAT_PLACES && table->rank >= 1 &&
           axis_from_start(((const struct axis_attrs *)node->attrs)->axis, table->rank) == 0 &&
           dim_is(type_span(table, 1, table->rank), 1) && dim_same(x->source->dims[0], rows) &&
           dim_same(type_span(x->source, 1, x->source->rank), at->length);
}

int flat_index_follow(struct flat_index *facts, const struct node *node, const int *input_axes,
                      int axis, struct dim rows)
{
    const struct op *op = node->op;
    struct flat_index *y = &facts[node->outputs[0]->id];
    bool is_view = op->row_axis == view_row_axis, continues = false, has_joined = false;
    for (size_t i = is_view; i < node->n_inputs; i++)
        if (node->inputs[i]) {
            continues |= flat_index_is_midway(&facts[node->inputs[i]->id]);
            has_joined |= facts[node->inputs[i]->id].kind == FLAT_JOINED;
        }

    if (!continues && is_view)
        return follow_view(&facts[node->inputs[0]->id], node, input_axes, axis, y);
    if (!continues)
        return op == &op_range ? follow_range(node, axis, rows, y) : axis;
    if (op == &op_gather && gathers_within_rows(facts, node, rows))
        return input_axes[1];
    if (op == &op_binary && follow_binary(facts, node, input_axes, y))
        return axis;
    /* A joined view's sizes depend on the rows, in a way that their symbols do not show. */
    return op->traits & OP_READS_NO_ELEMENTS && !has_joined ? axis : ROWS_MIXED;
}
