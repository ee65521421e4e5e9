#include "engine/passes/flat_index.h"

#include "engine/ops/view.h"
#include "engine/passes/match.h"

struct flat_index flat_index_of_range(const struct type *start, const struct type *delta,
                                      const struct type *out, struct dim rows)
{
    if (out->dtype != DTYPE_I64 || out->rank != 1 || !match_size(start, dim_const(0)) ||
        !match_size(delta, dim_const(1)))
        return (struct flat_index){.kind = FLAT_NONE};
    if (dim_same(out->dims[0], rows))
        return (struct flat_index){.kind = FLAT_ROW_NUMBERS};
    return (struct flat_index){FLAT_POSITIONS, .length = out->dims[0]};
}

struct flat_index flat_index_of_binary(enum binary_kind kind, const struct flat_index *a,
                                       const struct flat_index *b, const struct type *b_type)
{
    if (kind == BINARY_MUL && a->kind == FLAT_ROW_NUMBERS && type_is_single(b_type))
        return (struct flat_index){FLAT_ROW_STARTS, .length = type_element(b_type, 0)};
    if (kind == BINARY_ADD && a->kind == FLAT_ROW_STARTS && b->kind == FLAT_POSITIONS &&
        dim_same(a->length, b->length))
        return (struct flat_index){FLAT_PLACES, .length = a->length};
    return (struct flat_index){.kind = FLAT_NONE};
}

bool flat_index_keeps_to_rows(const struct flat_index *index, const struct node *gather,
                              const struct type *table, const struct type *source, struct dim rows)
{
    return index->kind == FLAT_PLACES && table->rank >= 1 &&
           axis_from_start(((const struct axis_attrs *)gather->attrs)->axis, table->rank) == 0 &&
           dim_is(type_span(table, 1, table->rank), 1) && dim_same(source->dims[0], rows) &&
           dim_same(type_span(source, 1, source->rank), index->length);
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
    struct flat_index found = flat_index_of_range(&node->inputs[0]->type, &node->inputs[2]->type,
                                                  &node->outputs[0]->type, rows);
    if (found.kind == FLAT_ROW_NUMBERS || axis == ROWS_ABSENT)
        *y = found;
    return found.kind == FLAT_ROW_NUMBERS ? 0 : axis;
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
    for (size_t i = 0; i < 2 && y->kind == FLAT_NONE; i++) {
        const struct value *a = node->inputs[i], *b = node->inputs[!i];
        if (input_axes[!i] == ROWS_ABSENT)
            *y = flat_index_of_binary(binary_kind_of(node), &facts[a->id], &facts[b->id], &b->type);
    }
    return y->kind != FLAT_NONE;
}

static bool gathers_within_rows(const struct flat_index *facts, const struct node *node,
                                struct dim rows)
{
    const struct flat_index *x = &facts[node->inputs[0]->id], *at = &facts[node->inputs[1]->id];
    return x->kind == FLAT_JOINED &&
           flat_index_keeps_to_rows(at, node, &node->inputs[0]->type, x->source, rows);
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
