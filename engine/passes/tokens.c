/* Compares a run with one on fewer columns. A value is stable if the short run's is the long run's,
 * cut short along the token axes. So a stable output without such an axis is the same in both. */
#include "engine/passes/tokens.h"

#include <stdio.h>

#include "base/mem.h"
#include "engine/ops/operands.h"
#include "engine/ops/view.h"
#include "engine/passes/match.h"
#include "engine/passes/token_contents.h"

struct tracker {
    struct token_fact *facts; /* by value id */
    const struct type **input_types;
    struct evaluator evaluator;
    int n_symbols;
    int64_t max_tokens;
};

static unsigned token_axes(const struct type *type)
{
    unsigned axes = 0;
    for (int axis = 0; axis < type->rank; axis++)
        axes |= type->dims[axis].symbol == SYMBOL_TOKENS ? AXIS_BIT(axis) : 0;
    return axes;
}

static bool ignores_length(struct dim dim)
{
    return dim_is_const(dim) || dim.symbol == SYMBOL_ROWS;
}

static bool has_plain_sizes(const struct type *type)
{
    for (int axis = 0; axis < type->rank; axis++)
        if (!ignores_length(type->dims[axis]) && !dim_same(type->dims[axis], dim_tokens))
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
static bool is_fixed(const struct token_fact *fact)
{
    return !fact || (fact->is_stable && !token_axes(&fact->type));
}

/* Whether `in` has tokens where `out` has, counting axes from the last, or else repeats there. */
static bool lines_up(const struct type *in, const struct type *out, bool may_repeat)
{
    for (int place = 1; place <= MAX(in->rank, out->rank); place++) {
        struct dim own = place <= in->rank ? in->dims[in->rank - place] : dim_const(1);
        bool wanted = place <= out->rank && dim_same(out->dims[out->rank - place], dim_tokens);
        if (dim_same(own, dim_tokens) != wanted && !(may_repeat && dim_is(own, 1)))
            return false;
    }
    return true;
}

/* The tokens of a view stay in order if equally many elements lie before, between and after. */
static bool keeps_token_axes(const struct type *x, const struct type *y)
{
    for (int from_x = 0, from_y = 0;;) {
        int to_x = from_x, to_y = from_y;
        while (to_x < x->rank && !dim_same(x->dims[to_x], dim_tokens))
            to_x++;
        while (to_y < y->rank && !dim_same(y->dims[to_y], dim_tokens))
            to_y++;
        if (!dim_same(type_span(x, from_x, to_x), type_span(y, from_y, to_y)))
            return false;
        if (to_x == x->rank || to_y == y->rank)
            return to_x == x->rank && to_y == y->rank;
        from_x = to_x + 1;
        from_y = to_y + 1;
    }
}

static bool follow_view(struct token_fact *y)
{
    if (!y->viewed || !keeps_token_axes(&y->viewed->type, &y->type))
        return false;
    y->contents = contents_of_view(y->viewed, &y->type);
    return true;
}

static bool follow_expand(const struct token_fact *x, struct token_fact *y)
{
    if (!x->is_stable || !lines_up(&x->type, &y->type, true))
        return false;
    y->contents = contents_of_expand(x);
    return true;
}

static bool follow_range(const struct token_fact *facts, const struct node *node,
                         struct token_fact *y)
{
    if (!is_fixed(token_input(facts, node, 0)) || !is_fixed(token_input(facts, node, 2)))
        return false;
    y->contents = contents_of_range(facts, node);
    return true;
}

static bool follow_gather(const struct token_fact *facts, const struct node *node,
                          struct token_fact *y)
{
    const struct token_fact *x = token_input(facts, node, 0);
    const struct token_fact *indices = token_input(facts, node, 1);
    int axis = axis_from_start(((const struct axis_attrs *)node->attrs)->axis, x->type.rank);
    y->contents = contents_of_gather(facts, node);
    if (y->contents.kind == CONTENTS_MASK)
        return true;
    return x->is_stable && indices->is_stable &&
           (!dim_same(x->type.dims[axis], dim_tokens) || match_size(&indices->type, dim_const(0)));
}

/* Takes the first token, or a table's entry for each token. `infer` cannot tell those sizes. */
static bool follow_prefix_slice(struct tracker *tracker, const struct node *node,
                                struct token_fact *y)
{
    const struct token_fact *x = token_input(tracker->facts, node, 0);
    const struct token_fact *end = token_input(tracker->facts, node, 2);
    const struct token_fact *axes = token_input(tracker->facts, node, 3);
    const struct token_fact *step = token_input(tracker->facts, node, 4);
    if (!x->is_stable || !match_size(&token_input(tracker->facts, node, 1)->type, dim_const(0)) ||
        (step && !match_size(&step->type, dim_const(1))) ||
        (axes && !(type_is_single(&axes->type) && list_is_known(&axes->type))))
        return false;
    int axis = axes ? axis_from_start(type_element(&axes->type, 0).size, x->type.rank) : 0;
    struct dim size = x->type.dims[axis];
    bool takes_first = match_size(&end->type, dim_const(1)) && dim_same(size, dim_tokens);
    if (!takes_first &&
        !(match_size(&end->type, dim_tokens) && (dim_is_const(size) || dim_same(size, dim_tokens))))
        return false;
    if (dim_is_const(size))
        tracker->max_tokens = MIN(tracker->max_tokens, size.size);
    type_copy_dims(&y->type, &x->type);
    y->type.dims[axis] = takes_first ? dim_const(1) : dim_tokens;
    return true;
}

/* Every query has a kept key, beside which the masked ones weigh nothing. */
static bool follow_attention(const struct token_fact *facts, const struct node *node,
                             const struct token_fact *y)
{
    const struct type *queries = &token_input(facts, node, 0)->type;
    const struct type *keys = &token_input(facts, node, 1)->type;
    const struct type *values = &token_input(facts, node, 2)->type;
    const struct token_fact *bias = token_input(facts, node, 3);
    if (!bias || !contents_hide_masked_keys(bias))
        return false;
    struct type beside_keys = bias->type;
    beside_keys.dims[beside_keys.rank - 1] = dim_const(1);
    return token_axes(keys) == AXIS_BIT(keys->rank - 1) &&
           token_axes(values) == AXIS_BIT(values->rank - 2) &&
           !(token_axes(queries) & ~AXIS_BIT(queries->rank - 2)) &&
           lines_up(queries, &y->type, true) && lines_up(&beside_keys, &y->type, true);
}

static bool is_masked_sum(const struct token_fact *facts, const struct node *node,
                          const struct token_fact *y)
{
    const struct token_fact *x = token_input(facts, node, 0);
    return x && ((const struct reduce_attrs *)node->attrs)->kind == REDUCE_SUM &&
           contents_are_zero_if_masked(x) && is_fixed(token_input(facts, node, 1)) &&
           (token_axes(&x->type) ^ token_axes(&y->type)) ==
               AXIS_BIT(x->type.rank - x->contents.place);
}

/* For an operator whose axes match one to one. */
static bool follow_matching_axes(const struct token_fact *facts, const struct node *node,
                                 const struct token_fact *y)
{
    const struct op *op = node->op;
    bool is_elementwise = op->traits & OP_ELEMENTWISE;
    bool looks_back = op == &op_cumulate && !((const struct cumulate_attrs *)node->attrs)->reverse;
    if (op->mixed_axes ? !looks_back && op->mixed_axes(node) & token_axes(&y->type)
                       : !is_elementwise)
        return false;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct token_fact *x = token_input(facts, node, i);
        if (x &&
            (op_input_in(op->parameter_inputs, i) ? !is_fixed(x)
                                                  : !lines_up(&x->type, &y->type, is_elementwise)))
            return false;
    }
    return true;
}

/* Whether the output, whose sizes are plain, is stable. */
static bool follow(const struct token_fact *facts, const struct node *node, struct token_fact *y)
{
    const struct op *op = node->op;
    if (op->is_view == view_always)
        return follow_view(y);
    if (op == &op_expand)
        return follow_expand(token_input(facts, node, 0), y);
    if (op == &op_range)
        return follow_range(facts, node, y);
    if (op == &op_gather)
        return follow_gather(facts, node, y);
    if (op->traits & OP_READS_NO_ELEMENTS)
        return false;

    bool are_fixed = true;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct token_fact *x = token_input(facts, node, i);
        if (x && !x->is_stable)
            return false;
        are_fixed &= is_fixed(x);
    }
    if (are_fixed)
        return true;
    if (op == &op_attend)
        return follow_attention(facts, node, y);
    if (op == &op_transpose)
        return is_fixed(token_input(facts, node, 1));
    if (op == &op_pick)
        return !((const struct addressing *)node->attrs)->tuples &&
               is_fixed(token_input(facts, node, 0));
    return (op == &op_reduce && is_masked_sum(facts, node, y)) ||
           follow_matching_axes(facts, node, y);
}

/* Whether there is one output, and every rank is known, here and to the operator's functions. */
static bool infer(struct tracker *tracker, const struct node *node)
{
    bool knows_ranks = node->n_outputs == 1;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct token_fact *x = token_input(tracker->facts, node, i);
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
        tracker->facts[node->outputs[i]->id] = (struct token_fact){.type = out[i]};
        knows_ranks &= out[i].rank != RANK_UNKNOWN && out[i].rank == node->outputs[i]->type.rank;
    }
    return knows_ranks;
}

/* Sizes are not stable, but the fault lies with whoever computes with them. */
static void blame(const struct token_fact *facts, const struct node *node, size_t index,
                  struct token_fact *y)
{
    y->culprit = node;
    y->culprit_index = index;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct token_fact *x = token_input(facts, node, i);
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
    const struct token_fact *x = token_input(tracker->facts, node, 0);
    struct token_fact *y = &tracker->facts[node->outputs[0]->id];
    if (node->op->is_view == view_always)
        y->viewed = x->is_stable ? x : x->viewed;
    if (node->op == &op_slice && follow_prefix_slice(tracker, node, y)) {
        y->is_stable = true;
    } else if (has_plain_sizes(&y->type)) {
        y->is_stable = follow(tracker->facts, node, y) || elements_ignore_length(&y->type);
        contents_follow_arithmetic(tracker->facts, node, &tracker->evaluator);
    }
}

static void start(struct tracker *tracker, const struct graph *graph, size_t mask_input)
{
    tracker->n_symbols = SYMBOL_TOKENS;
    tracker->max_tokens = INT64_MAX;
    for (const struct value *constant = graph->newest; constant; constant = constant->older)
        tracker->facts[constant->id] = (struct token_fact){
            constant->type, contents_of_constant(&constant->type), .is_stable = true};
    for (size_t i = 0; i < graph->n_inputs; i++) {
        struct token_fact *fact = &tracker->facts[graph->inputs[i].value->id];
        *fact = (struct token_fact){.type = graph->inputs[i].value->type, .is_stable = true};
        fact->type.dims[0] = dim_is_const(fact->type.dims[0]) ? fact->type.dims[0] : dim_rows;
        fact->type.dims[1] = dim_tokens;
    }
    struct token_fact *mask = &tracker->facts[graph->inputs[mask_input].value->id];
    mask->contents = contents_of_mask(mask->type.dtype);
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
            blame(tracker->facts, node, index, &tracker->facts[node->outputs[i]->id]);
    }

    *proof = (struct tokens_proof){.mask_input = mask_input, .max_tokens = tracker->max_tokens};
    for (size_t i = 0; i < graph->n_outputs; i++) {
        const struct token_fact *y = &tracker->facts[graph->outputs[i].value->id];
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

    AUTO_FREE struct token_fact *facts = mem_new(graph->n_values, sizeof *facts);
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
