/* Compares a run with one on fewer columns. A value is stable if the short run's is the long run's,
 * cut short along the token axes. So a stable output without such an axis is the same in both.
 *
 * The graph's symbols do not say that the inputs are equally long, so sizes are inferred afresh. */
#include "engine/passes/tokens.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "engine/ir/evaluate.h"
#include "engine/ops/operands.h"
#include "engine/ops/view.h"
#include "engine/passes/match.h"
#include "kernels/wide.h"

enum { ROWS = 1, TOKENS = 2 }; /* symbols */
enum { MASKED, KEPT };
enum { MAX_SCALAR_INPUTS = 3 };

/* Nothing bounds the scores, so a bias such as -10000 might leave a masked key some weight. */
static const float highest_masking_bias = -1e30F;

enum content {
    CONTENT_UNKNOWN,
    CONTENT_UNIFORM,        /* one number everywhere */
    CONTENT_MASK,           /* one number for masked tokens, and one for the others */
    CONTENT_ZERO_IF_MASKED, /* anything, times a mask */
    /* The rest spell mask[row, position] as an index into the flattened mask. */
    CONTENT_POSITIONS,
    CONTENT_ROW_NUMBERS,
    CONTENT_ROW_STARTS, /* row * tokens */
    CONTENT_PLACES,     /* row * tokens + position */
};

struct elements {
    enum content content;
    int place;             /* of the token axis that the content goes by; 1 is the last axis */
    int row_place;         /* likewise for the rows, so that one row's mask never meets another's */
    union wide numbers[2]; /* MASKED and KEPT, each stored in the value's own type */
};

struct fact {
    struct type type;
    bool is_stable;
    struct elements elements;
    const struct fact
        *viewed; /* if it is not stable: a stable value with the same bytes, or NULL */
    const struct node *culprit; /* likewise: where that began */
    size_t culprit_index;
};

struct tracker {
    struct fact *facts; /* by value id */
    const struct type **input_types;
    struct evaluator evaluator;
    int n_symbols;
    int64_t max_tokens;
};

static const struct dim tokens = {1, TOKENS}, rows = {1, ROWS};

static const struct fact *input_of(const struct tracker *tracker, const struct node *node, size_t i)
{
    return node->inputs[i] ? &tracker->facts[node->inputs[i]->id] : NULL;
}

static unsigned token_axes(const struct type *type)
{
    unsigned axes = 0;
    for (int axis = 0; axis < type->rank; axis++)
        axes |= type->dims[axis].symbol == TOKENS ? AXIS_BIT(axis) : 0;
    return axes;
}

static bool ignores_length(struct dim dim)
{
    return dim_is_const(dim) || dim.symbol == ROWS;
}

static bool has_plain_sizes(const struct type *type)
{
    for (int axis = 0; axis < type->rank; axis++)
        if (!ignores_length(type->dims[axis]) && !dim_same(type->dims[axis], tokens))
            return false;
    return type->rank != RANK_UNKNOWN;
}

static bool elements_ignore_length(const struct type *type)
{
    for (size_t i = 0; type->has_elements && i < elements_capacity(type); i++)
        if (!ignores_length(type_element(type, i)))
            return false;
    return type->has_elements && type_is_static(type);
}

/* The same in both runs. An absent input is. */
static bool is_fixed(const struct fact *fact)
{
    return !fact || (fact->is_stable && !token_axes(&fact->type));
}

static bool is_single(const struct fact *fact, struct dim number)
{
    return type_is_single(&fact->type) && dim_same(type_element(&fact->type, 0), number);
}

static double number_of(const struct fact *fact, int which)
{
    double number;
    union wide wide;
    wide_load(&wide, &fact->elements.numbers[which], fact->type.dtype, 1, 1);
    wide_store(&number, DTYPE_F64, &wide, fact->type.dtype, 1);
    return number;
}

static bool is_zero_if_masked(const struct fact *fact)
{
    return fact->elements.content == CONTENT_ZERO_IF_MASKED ||
           (fact->elements.content == CONTENT_MASK && number_of(fact, MASKED) == 0);
}

/* Whether `in` has tokens where `out` has, counting axes from the last, or else repeats there. */
static bool lines_up(const struct type *in, const struct type *out, bool may_repeat)
{
    for (int place = 1; place <= MAX(in->rank, out->rank); place++) {
        struct dim own = place <= in->rank ? in->dims[in->rank - place] : dim_const(1);
        bool wanted = place <= out->rank && dim_same(out->dims[out->rank - place], tokens);
        if (dim_same(own, tokens) != wanted && !(may_repeat && dim_is(own, 1)))
            return false;
    }
    return true;
}

/* What the operator makes of the inputs' numbers for masked tokens, or for the others. */
static bool evaluate(struct tracker *tracker, const struct node *node, int which,
                     union wide *result)
{
    struct tensor operands[MAX_SCALAR_INPUTS + 1];
    union wide numbers[MAX_SCALAR_INPUTS];
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct fact *x = input_of(tracker, node, i);
        numbers[i] = x->elements.numbers[which];
        operands[i] = (struct tensor){.dtype = x->type.dtype, .data = &numbers[i]};
    }
    operands[node->n_inputs] =
        (struct tensor){.dtype = node->outputs[0]->type.dtype, .data = result};
    struct error ignored;
    return evaluator_run(&tracker->evaluator, node, operands, &ignored);
}

static void follow_numbers(struct tracker *tracker, const struct node *node, struct fact *y)
{
    const struct op *op = node->op;
    if (op != &op_binary && op != &op_cast && op != &op_unary && op != &op_where)
        return;
    struct elements result = {.content = CONTENT_UNIFORM};
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct elements *x = &input_of(tracker, node, i)->elements;
        bool agrees = result.content == CONTENT_UNIFORM ||
                      (x->place == result.place && x->row_place == result.row_place);
        if (x->content == CONTENT_MASK && agrees)
            result = *x;
        else if (x->content != CONTENT_UNIFORM)
            return;
    }
    if (evaluate(tracker, node, MASKED, &result.numbers[MASKED]) &&
        evaluate(tracker, node, KEPT, &result.numbers[KEPT]))
        y->elements = result;
}

static void follow_binary(const struct tracker *tracker, const struct node *node, struct fact *y)
{
    enum binary_kind kind = binary_kind_of(node);
    for (size_t i = 0; i < 2 && y->elements.content == CONTENT_UNKNOWN; i++) {
        const struct fact *a = input_of(tracker, node, i), *b = input_of(tracker, node, !i);
        enum content first = a->elements.content, second = b->elements.content;
        if (kind == BINARY_MUL && y->is_stable && is_zero_if_masked(a)) {
            y->elements = (struct elements){CONTENT_ZERO_IF_MASKED, .place = a->elements.place};
        } else if (kind == BINARY_MUL && first == CONTENT_ROW_NUMBERS && is_single(b, tokens)) {
            y->elements = (struct elements){CONTENT_ROW_STARTS, .row_place = a->elements.row_place};
        } else if (kind == BINARY_ADD && first == CONTENT_POSITIONS &&
                   second == CONTENT_ROW_STARTS) {
            y->elements = (struct elements){CONTENT_PLACES, .place = a->elements.place,
                                            .row_place = b->elements.row_place};
        } else if (kind == BINARY_LESS_EQUAL && i == 0 && is_single(a, dim_const(0)) &&
                   second == CONTENT_POSITIONS) {
            y->elements.content = CONTENT_UNIFORM;
            for (int which = MASKED; which <= KEPT; which++)
                wide_store(&y->elements.numbers[which], DTYPE_BOOL, &(union wide){1}, DTYPE_I64, 1);
        }
    }
}

/* The tokens of a view stay in order if equally many elements lie before, between and after. */
static bool keeps_token_axes(const struct type *x, const struct type *y)
{
    for (int from_x = 0, from_y = 0;;) {
        int to_x = from_x, to_y = from_y;
        while (to_x < x->rank && !dim_same(x->dims[to_x], tokens))
            to_x++;
        while (to_y < y->rank && !dim_same(y->dims[to_y], tokens))
            to_y++;
        if (!dim_same(type_span(x, from_x, to_x), type_span(y, from_y, to_y)))
            return false;
        if (to_x == x->rank || to_y == y->rank)
            return to_x == x->rank && to_y == y->rank;
        from_x = to_x + 1;
        from_y = to_y + 1;
    }
}

/* What is known of the elements lasts only where the view adds or drops axes of size 1. */
static struct elements viewed_elements(const struct fact *x, const struct type *y)
{
    struct elements elements = x->elements;
    for (int in_x = x->type.rank - 1, in_y = y->rank - 1;; in_x--, in_y--) {
        while (in_x >= 0 && dim_is(x->type.dims[in_x], 1))
            in_x--;
        while (in_y >= 0 && dim_is(y->dims[in_y], 1))
            in_y--;
        if (in_x < 0 && in_y < 0)
            return elements;
        if (in_x < 0 || in_y < 0 || !dim_same(x->type.dims[in_x], y->dims[in_y]))
            return (struct elements){0};
        if (x->type.rank - in_x == x->elements.place)
            elements.place = y->rank - in_y;
        if (x->type.rank - in_x == x->elements.row_place)
            elements.row_place = y->rank - in_y;
    }
}

static bool follow_view(struct fact *y)
{
    if (!y->viewed || !keeps_token_axes(&y->viewed->type, &y->type))
        return false;
    y->elements = viewed_elements(y->viewed, &y->type);
    return true;
}

static bool follow_expand(const struct fact *x, struct fact *y)
{
    if (!x->is_stable || !lines_up(&x->type, &y->type, true))
        return false;
    if (x->elements.content == CONTENT_UNIFORM || x->elements.content == CONTENT_MASK)
        y->elements = x->elements;
    return true;
}

static bool follow_range(const struct tracker *tracker, const struct node *node, struct fact *y)
{
    const struct fact *start = input_of(tracker, node, 0), *delta = input_of(tracker, node, 2);
    if (!is_fixed(start) || !is_fixed(delta))
        return false;
    if (y->type.dtype == DTYPE_I64 && is_single(start, dim_const(0)) &&
        is_single(delta, dim_const(1))) {
        if (dim_same(y->type.dims[0], tokens))
            y->elements = (struct elements){CONTENT_POSITIONS, .place = 1};
        else if (dim_same(y->type.dims[0], rows))
            y->elements = (struct elements){CONTENT_ROW_NUMBERS, .row_place = 1};
    }
    return true;
}

/* Whether it is a [rows, tokens] mask, with all of its elements along axis 0. */
static bool is_flattened_mask(const struct fact *x)
{
    const struct type *mask = x->viewed ? &x->viewed->type : NULL;
    return mask && x->viewed->elements.content == CONTENT_MASK && mask->rank == 2 &&
           dim_same(mask->dims[0], rows) && dim_same(mask->dims[1], tokens) && x->type.rank >= 1 &&
           dim_is(type_span(&x->type, 1, x->type.rank), 1);
}

static bool follow_gather(const struct tracker *tracker, const struct node *node, struct fact *y)
{
    const struct fact *x = input_of(tracker, node, 0), *indices = input_of(tracker, node, 1);
    int axis = axis_from_start(((const struct axis_attrs *)node->attrs)->axis, x->type.rank);
    if (axis == 0 && indices->elements.content == CONTENT_PLACES && is_flattened_mask(x)) {
        y->elements = x->viewed->elements;
        y->elements.place = indices->elements.place + x->type.rank - 1;
        y->elements.row_place = indices->elements.row_place + x->type.rank - 1;
        return true;
    }
    return x->is_stable && indices->is_stable &&
           (!dim_same(x->type.dims[axis], tokens) || is_single(indices, dim_const(0)));
}

/* Takes the first token, or a table's entry for each token. `infer` cannot tell those sizes. */
static bool follow_prefix_slice(struct tracker *tracker, const struct node *node, struct fact *y)
{
    const struct fact *x = input_of(tracker, node, 0), *end = input_of(tracker, node, 2);
    const struct fact *axes = input_of(tracker, node, 3), *step = input_of(tracker, node, 4);
    if (!x->is_stable || !is_single(input_of(tracker, node, 1), dim_const(0)) ||
        (step && !is_single(step, dim_const(1))) ||
        (axes && !(type_is_single(&axes->type) && list_is_known(&axes->type))))
        return false;
    int axis = axes ? axis_from_start(type_element(&axes->type, 0).size, x->type.rank) : 0;
    struct dim size = x->type.dims[axis];
    bool takes_first = is_single(end, dim_const(1)) && dim_same(size, tokens);
    if (!takes_first && !(is_single(end, tokens) && (dim_is_const(size) || dim_same(size, tokens))))
        return false;
    if (dim_is_const(size))
        tracker->max_tokens = MIN(tracker->max_tokens, size.size);
    type_copy_dims(&y->type, &x->type);
    y->type.dims[axis] = takes_first ? dim_const(1) : tokens;
    return true;
}

/* Every query has a kept key, beside which the masked ones weigh nothing. */
static bool follow_attention(const struct tracker *tracker, const struct node *node,
                             const struct fact *y)
{
    const struct type *queries = &input_of(tracker, node, 0)->type;
    const struct type *keys = &input_of(tracker, node, 1)->type;
    const struct type *values = &input_of(tracker, node, 2)->type;
    const struct fact *bias = input_of(tracker, node, 3);
    if (!bias || bias->elements.content != CONTENT_MASK || bias->elements.place != 1 ||
        number_of(bias, KEPT) != 0 || !(number_of(bias, MASKED) <= highest_masking_bias))
        return false;
    struct type beside_keys = bias->type;
    beside_keys.dims[beside_keys.rank - 1] = dim_const(1);
    return token_axes(keys) == AXIS_BIT(keys->rank - 1) &&
           token_axes(values) == AXIS_BIT(values->rank - 2) &&
           !(token_axes(queries) & ~AXIS_BIT(queries->rank - 2)) &&
           lines_up(queries, &y->type, true) && lines_up(&beside_keys, &y->type, true);
}

static bool is_masked_sum(const struct tracker *tracker, const struct node *node,
                          const struct fact *y)
{
    const struct fact *x = input_of(tracker, node, 0);
    return ((const struct reduce_attrs *)node->attrs)->kind == REDUCE_SUM && is_zero_if_masked(x) &&
           is_fixed(input_of(tracker, node, 1)) &&
           (token_axes(&x->type) ^ token_axes(&y->type)) ==
               AXIS_BIT(x->type.rank - x->elements.place);
}

/* For an operator whose axes match one to one. */
static bool follow_matching_axes(const struct tracker *tracker, const struct node *node,
                                 const struct fact *y)
{
    const struct op *op = node->op;
    bool is_elementwise = op->traits & OP_ELEMENTWISE;
    bool looks_back = op == &op_cumulate && !((const struct cumulate_attrs *)node->attrs)->reverse;
    if (op->mixed_axes ? !looks_back && op->mixed_axes(node) & token_axes(&y->type)
                       : !is_elementwise)
        return false;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct fact *x = input_of(tracker, node, i);
        if (x &&
            (op_input_in(op->parameter_inputs, i) ? !is_fixed(x)
                                                  : !lines_up(&x->type, &y->type, is_elementwise)))
            return false;
    }
    return true;
}

/* Whether the output, whose sizes are plain, is stable. */
static bool follow(const struct tracker *tracker, const struct node *node, struct fact *y)
{
    const struct op *op = node->op;
    if (op->is_view == view_always)
        return follow_view(y);
    if (op == &op_expand)
        return follow_expand(input_of(tracker, node, 0), y);
    if (op == &op_range)
        return follow_range(tracker, node, y);
    if (op == &op_gather)
        return follow_gather(tracker, node, y);
    if (op->traits & OP_READS_NO_ELEMENTS)
        return false;

    bool are_fixed = true;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct fact *x = input_of(tracker, node, i);
        if (x && !x->is_stable)
            return false;
        are_fixed &= is_fixed(x);
    }
    if (are_fixed)
        return true;
    if (op == &op_attend)
        return follow_attention(tracker, node, y);
    if (op == &op_transpose)
        return is_fixed(input_of(tracker, node, 1));
    if (op == &op_pick)
        return !((const struct addressing *)node->attrs)->tuples &&
               is_fixed(input_of(tracker, node, 0));
    return (op == &op_reduce && is_masked_sum(tracker, node, y)) ||
           follow_matching_axes(tracker, node, y);
}

/* Whether there is one output, and every rank is known, here and to the operator's own functions.
 */
static bool infer(struct tracker *tracker, const struct node *node)
{
    bool knows_ranks = node->n_outputs == 1;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct fact *x = input_of(tracker, node, i);
        tracker->input_types[i] = x ? &x->type : NULL;
        knows_ranks &=
            !x || (x->type.rank != RANK_UNKNOWN && x->type.rank == node->inputs[i]->type.rank);
    }
    struct type out[MAX_OUTPUTS];
    struct inference q = {node->attrs, node->n_inputs, node->n_outputs, tracker->input_types, out};
    struct error ignored;
    bool is_inferred = op_infer(node->op, &q, &ignored);
    for (size_t i = 0; i < node->n_outputs; i++) {
        if (!is_inferred)
            out[i] = (struct type){.dtype = node->outputs[i]->type.dtype, .rank = RANK_UNKNOWN};
        for (int axis = 0; axis < out[i].rank; axis++)
            if (out[i].dims[axis].symbol == SYMBOL_UNKNOWN)
                out[i].dims[axis] = (struct dim){1, ++tracker->n_symbols};
        tracker->facts[node->outputs[i]->id] = (struct fact){.type = out[i]};
        knows_ranks &= out[i].rank != RANK_UNKNOWN && out[i].rank == node->outputs[i]->type.rank;
    }
    return knows_ranks;
}

/* Sizes are not stable, but the fault lies with whoever computes with them. */
static void blame(const struct tracker *tracker, const struct node *node, size_t index,
                  struct fact *y)
{
    y->culprit = node;
    y->culprit_index = index;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct fact *x = input_of(tracker, node, i);
        if (x && !x->is_stable && !x->type.has_elements && x->culprit_index < y->culprit_index) {
            y->culprit = x->culprit;
            y->culprit_index = x->culprit_index;
        }
    }
}

static void visit(struct tracker *tracker, const struct node *node)
{
    if (!infer(tracker, node))
        return;
    const struct fact *x = input_of(tracker, node, 0);
    struct fact *y = &tracker->facts[node->outputs[0]->id];
    if (node->op->is_view == view_always)
        y->viewed = x->is_stable ? x : x->viewed;
    if (node->op == &op_slice && follow_prefix_slice(tracker, node, y)) {
        y->is_stable = true;
    } else if (has_plain_sizes(&y->type)) {
        y->is_stable = follow(tracker, node, y) || elements_ignore_length(&y->type);
        if (y->is_stable)
            follow_numbers(tracker, node, y);
        if (node->op == &op_binary)
            follow_binary(tracker, node, y);
    }
}

static void start(struct tracker *tracker, const struct graph *graph, size_t mask_input)
{
    tracker->n_symbols = TOKENS;
    tracker->max_tokens = INT64_MAX;
    for (const struct value *value = graph->newest; value; value = value->older) {
        struct fact *fact = &tracker->facts[value->id];
        *fact = (struct fact){.type = value->type, .is_stable = true};
        if (!value->type.data || !type_is_single(&value->type))
            continue;
        fact->elements.content = CONTENT_UNIFORM;
        for (int which = MASKED; which <= KEPT; which++)
            memcpy(&fact->elements.numbers[which], value->type.data, dtype_size(value->type.dtype));
    }
    for (size_t i = 0; i < graph->n_inputs; i++) {
        struct fact *fact = &tracker->facts[graph->inputs[i].value->id];
        *fact = (struct fact){.type = graph->inputs[i].value->type, .is_stable = true};
        fact->type.dims[0] = dim_is_const(fact->type.dims[0]) ? fact->type.dims[0] : rows;
        fact->type.dims[1] = tokens;
    }
    struct fact *mask = &tracker->facts[graph->inputs[mask_input].value->id];
    mask->elements = (struct elements){CONTENT_MASK, .place = 1, .row_place = 2};
    wide_store(&mask->elements.numbers[KEPT], mask->type.dtype, &(union wide){1}, DTYPE_I64, 1);
}

/* Returns how many nodes it got past. */
static size_t try_mask(struct tracker *tracker, const struct graph *graph, size_t mask_input,
                       struct tokens_proof *proof)
{
    start(tracker, graph, mask_input);
    size_t index = 0;
    for (const struct node *node = graph->first; node; node = node->next, index++) {
        visit(tracker, node);
        for (size_t i = 0; i < node->n_outputs; i++)
            blame(tracker, node, index, &tracker->facts[node->outputs[i]->id]);
    }

    *proof = (struct tokens_proof){.mask_input = mask_input, .max_tokens = tracker->max_tokens};
    for (size_t i = 0; i < graph->n_outputs; i++) {
        const struct fact *y = &tracker->facts[graph->outputs[i].value->id];
        if (token_axes(&y->type)) {
            snprintf(proof->obstacle, sizeof proof->obstacle, "output %.150s has a token axis",
                     graph->outputs[i].name);
            return index;
        }
        if (!y->is_stable) {
            snprintf(proof->obstacle, sizeof proof->obstacle, "node %.150s (%s) may depend on it",
                     y->culprit->name, y->culprit->op->name);
            return y->culprit_index;
        }
    }
    proof->is_proved = true;
    return index;
}

static bool takes_tokens(const struct graph *graph)
{
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const struct type *type = &graph->inputs[i].value->type;
        if (type->rank != 2 || dim_is_const(type->dims[1]))
            return false;
    }
    return graph->n_inputs <= MAX_TOKEN_INPUTS;
}

bool tokens_prove(struct graph *graph, const struct kernels *kernels, struct tokens_proof *proof)
{
    *proof = (struct tokens_proof){0};
    size_t max_inputs = 0;
    bool attends = false;
    for (const struct node *node = graph->first; node; node = node->next) {
        max_inputs = MAX(max_inputs, node->n_inputs);
        attends |= node->op == &op_attend;
    }
    if (!attends || !takes_tokens(graph))
        return true;

    AUTO_FREE struct fact *facts = mem_new(graph->n_values, sizeof *facts);
    AUTO_FREE const struct type **input_types = mem_new(max_inputs, sizeof(struct type *));
    if (!facts || !input_types)
        return error_no_memory(&graph->error);
    struct tracker tracker = {facts, input_types, .evaluator = {.kernels = kernels}};
    size_t furthest = 0;
    for (size_t i = 0; i < graph->n_inputs && !proof->is_proved; i++) {
        struct tokens_proof attempt;
        size_t reached = try_mask(&tracker, graph, i, &attempt);
        if (attempt.is_proved || reached >= furthest) {
            *proof = attempt;
            furthest = reached;
        }
    }
    evaluator_clear(&tracker.evaluator);
    return true;
}
