/* Follows the batch axis from the inputs to the outputs. Each operator says along which axes it
 * mixes elements, or where it moves the rows, and symbolic sizes confirm it. */
#include "engine/passes/rows.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/name_map.h"
#include "engine/ops/ops.h"
#include "engine/passes/flat_index.h"

struct tracker {
    struct rows_proof *proof;
    int *axes;               /* by value id: where the rows are */
    int *input_axes;         /* the same for the current node's inputs */
    struct flat_index *flat; /* by value id */
    int rows_symbol;         /* that of the counting input */
    bool is_ragged;
    struct dim sequences; /* as the last ragged node counts them */
};

#define give_up(proof, ...) \
    ((proof)->is_proved = false, snprintf((proof)->obstacle, sizeof(proof)->obstacle, __VA_ARGS__))

/* Whether all the elements are known, and `*counts` whether any depends on the number of rows. */
static bool elements_are_known(const struct tracker *tracker, const struct type *type, bool *counts)
{
    *counts = false;
    if (!type->has_elements || tracker->is_ragged) /* a ragged graph has many such numbers */
        return false;
    for (int64_t i = 0; i < type_span(type, 0, type->rank).size; i++) {
        struct dim element = type_element(type, (size_t)i);
        if (element.symbol == SYMBOL_UNKNOWN)
            return false;
        *counts |= element.symbol == tracker->rows_symbol;
    }
    return true;
}

/* For an operator whose axes match one to one, counted from the last. */
static int follow_matching_axes(const struct node *node, const int *input_axes)
{
    const struct op *op = node->op;
    const struct type *out = &node->outputs[0]->type;
    int axis = ROWS_MIXED;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (input_axes[i] >= 0)
            axis = input_axes[i] + out->rank - node->inputs[i]->type.rank;
    if (axis < 0 || (op->mixed_axes && op->mixed_axes(node) >> axis & 1))
        return ROWS_MIXED;

    for (size_t i = 0; i < node->n_inputs; i++) {
        if (!node->inputs[i])
            continue;
        const struct type *in = &node->inputs[i]->type;
        int own_axis = axis - (out->rank - in->rank);
        bool fits;
        if (op_input_in(op->parameter_inputs, i))
            fits = input_axes[i] == ROWS_ABSENT;
        else if (input_axes[i] >= 0)
            fits = input_axes[i] == own_axis && dim_same(in->dims[own_axis], out->dims[axis]);
        else
            fits = op->traits & OP_ELEMENTWISE && input_axes[i] == ROWS_ABSENT &&
                   (own_axis < 0 || dim_is(in->dims[own_axis], 1));
        if (!fits)
            return ROWS_MIXED;
    }
    return axis;
}

static bool holds_rows_at(const struct tracker *tracker, const struct type *type, int axis)
{
    if (axis >= type->rank || dim_is_const(type->dims[axis]) ||
        (!tracker->is_ragged && type->dims[axis].symbol != tracker->rows_symbol))
        return false;
    for (int other = 0; other < type->rank; other++)
        if (other != axis && type->dims[other].symbol == type->dims[axis].symbol)
            return false;
    return true;
}

static int follow_rows(const struct tracker *tracker, const struct node *node)
{
    const struct op *op = node->op;
    bool has_rows = false, counts = false, counted_data = false, counted_sizes = false;
    for (size_t i = 0; i < node->n_inputs; i++) {
        int axis = tracker->input_axes[i];
        bool decides = op_input_in(op->deciding_inputs, i);
        if (node->inputs[i] && node->inputs[i]->type.rank == RANK_UNKNOWN)
            return ROWS_MIXED;
        if (decides && axis >= 0 && !(op->traits & OP_RAGGED))
            return ROWS_MIXED;
        if (decides && axis == ROWS_COUNTED &&
            !elements_are_known(tracker, &node->inputs[i]->type, &counts))
            return ROWS_MIXED;
        has_rows |= axis >= 0;
        *(decides ? &counted_sizes : &counted_data) |= axis == ROWS_COUNTED;
    }
    if (!has_rows && !counted_data && !counted_sizes)
        return ROWS_ABSENT;

    const struct type *out = &node->outputs[0]->type;
    if (op->traits & OP_READS_NO_ELEMENTS || (!has_rows && !counted_sizes))
        return elements_are_known(tracker, out, &counts) && !counts ? ROWS_ABSENT : ROWS_COUNTED;
    if (counted_data || out->rank == RANK_UNKNOWN)
        return ROWS_MIXED;

    int axis = ROWS_MIXED;
    if (op->row_axis)
        axis = op->row_axis(node, tracker->input_axes);
    else if (op->mixed_axes || op->traits & OP_ELEMENTWISE)
        axis = follow_matching_axes(node, tracker->input_axes);
    return axis >= 0 && holds_rows_at(tracker, out, axis) ? axis : ROWS_MIXED;
}

/* An exporter that fixed the batch also wrote its 1 into every Reshape. For one row nothing
 * changes, so the mark can stay if the proof fails. */
static void let_reshape_keep_rows(struct graph *graph, struct tracker *tracker, struct node *node)
{
    const struct type *in = &node->inputs[0]->type, *out = &node->outputs[0]->type;
    if (tracker->input_axes[0] == 0 && in->dims[0].size == 1 && out->rank >= 1 &&
        dim_is(out->dims[0], 1) && tracker->input_axes[1] == ROWS_ABSENT) {
        ((struct reshape_attrs *)node->attrs)->keeps_rows = true;
        graph_infer_node(graph, node);
    }
}

static void visit(struct graph *graph, struct node *node, void *context)
{
    struct tracker *tracker = context;
    struct rows_proof *proof = tracker->proof;
    if (!proof->is_proved)
        return;
    for (size_t i = 0; i < node->n_inputs; i++)
        tracker->input_axes[i] = node->inputs[i] ? tracker->axes[node->inputs[i]->id] : ROWS_ABSENT;
    if (proof->rebatched && node->op == &op_reshape)
        let_reshape_keep_rows(graph, tracker, node);

    int axis = follow_rows(tracker, node);
    if (!tracker->is_ragged)
        axis = flat_index_follow(tracker->flat, node, tracker->input_axes, axis,
                                 graph->inputs[0].value->type.dims[0]);
    if (axis == ROWS_MIXED)
        give_up(proof, "node %.150s (%s) may mix the rows of a batch", node->name, node->op->name);
    for (size_t i = 0; i < node->n_outputs; i++)
        tracker->axes[node->outputs[i]->id] = axis;
    if (proof->is_proved && node->op->traits & OP_RAGGED)
        tracker->sequences = node->inputs[1]->type.dims[0];
}

static void check_inputs(const struct graph *graph, struct rows_proof *proof)
{
    if (!graph->n_inputs) {
        give_up(proof, "the model has no inputs");
        return;
    }
    const struct type *first = &graph->inputs[0].value->type;
    proof->has_rows = first->rank >= 1 && !dim_is_const(first->dims[0]);
    proof->rebatched = first->rank >= 1 && dim_is(first->dims[0], 1);
    for (size_t i = 0; i < graph->n_inputs && proof->is_proved; i++) {
        const struct type *type = &graph->inputs[i].value->type;
        if (type->rank < 1)
            give_up(proof, "input %.150s has no batch axis", graph->inputs[i].name);
        else if (proof->rebatched ? !dim_is(type->dims[0], 1) : dim_is_const(type->dims[0]))
            give_up(proof, "input %.150s, %.60s, has no batch axis like the first input's",
                    graph->inputs[i].name, type_text(type).text);
    }
    if (!proof->is_proved && first->rank >= 1 && dim_is_const(first->dims[0]) && !proof->rebatched)
        give_up(proof, "the file fixes the first axis of input %.150s at %lld",
                graph->inputs[0].name, (long long)first->dims[0].size);
}

/* All inputs share the first one's batch size, except in a ragged graph, where the file's names
 * group them. False for lack of memory. */
static bool find_ragged_leaders(const struct graph *graph, size_t *leaders)
{
    SCOPED(name_map) first_by_name = {0};
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const char *name = graph->inputs[i].rows_name;
        const size_t *first = name ? name_map_get(&first_by_name, name) : NULL;
        leaders[i] = first ? *first : i;
        if (name && !first && !name_map_put(&first_by_name, name, &leaders[i]))
            return false;
    }
    return true;
}

static void track(struct graph *graph, struct tracker *tracker)
{
    struct rows_proof *proof = tracker->proof;
    for (size_t id = 0; id < graph->n_values; id++)
        tracker->axes[id] = ROWS_ABSENT;
    for (size_t i = 0; i < graph->n_inputs; i++) {
        struct value *input = graph->inputs[i].value;
        if (proof->rebatched)
            input->type.dims[0] = (struct dim){1, ++graph->n_symbols};
        input->type.dims[0] = graph->inputs[proof->leaders[i]].value->type.dims[0];
        tracker->axes[input->id] = 0;
    }
    tracker->rows_symbol = graph->inputs[0].value->type.dims[0].symbol;

    if (!graph_sweep(graph, visit, tracker) && graph->error.code != ERROR_NO_MEMORY) {
        give_up(proof, "%.250s", graph->error.message);
        graph->error.code = ERROR_NONE;
    }
    for (size_t i = 0; i < graph->n_outputs && proof->is_proved; i++) {
        size_t id = graph->outputs[i].value->id;
        if (tracker->axes[id] != 0 || flat_index_is_midway(&tracker->flat[id]))
            give_up(proof, "output %.150s cannot be split by row", graph->outputs[i].name);
    }
    for (size_t i = 0; tracker->is_ragged && proof->is_proved && i < graph->n_inputs; i++)
        if (dim_same(graph->inputs[i].value->type.dims[0], tracker->sequences))
            proof->counting_input = i;
}

bool rows_prove(struct graph *graph, struct rows_proof *proof)
{
    *proof = (struct rows_proof){.is_proved = true};
    check_inputs(graph, proof);
    if (!proof->is_proved) {
        proof->rebatched = false;
        return true;
    }

    size_t max_inputs = 0;
    bool is_ragged = false;
    for (const struct node *node = graph->first; node; node = node->next) {
        max_inputs = MAX(max_inputs, node->n_inputs);
        is_ragged |= (node->op->traits & OP_RAGGED) != 0;
    }
    AUTO_FREE int *axes = mem_new(graph->n_values + max_inputs, sizeof *axes);
    AUTO_FREE struct flat_index *flat = mem_new(graph->n_values, sizeof *flat);
    AUTO_FREE struct dim *declared = mem_new(graph->n_inputs, sizeof *declared);
    proof->leaders = graph_alloc(graph, graph->n_inputs, sizeof *proof->leaders);
    if (!axes || !flat || !declared || !proof->leaders ||
        (is_ragged && !find_ragged_leaders(graph, proof->leaders)))
        return error_no_memory(&graph->error);
    for (size_t i = 0; i < graph->n_inputs; i++)
        declared[i] = graph->inputs[i].value->type.dims[0];

    struct tracker tracker = {proof, axes, axes + graph->n_values, flat, .is_ragged = is_ragged};
    track(graph, &tracker);
    if (proof->is_proved) {
        proof->has_rows = true;
        proof->is_ragged = is_ragged;
        return !graph_failed(graph);
    }
    proof->rebatched = false;
    for (size_t i = 0; i < graph->n_inputs; i++)
        graph->inputs[i].value->type.dims[0] = declared[i];
    return graph_sweep(graph, NULL, NULL);
}
