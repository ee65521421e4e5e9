/* engine/device/halves.c: finds the floats that a half would spoil, and stores the rest as halves.
 *
 * A half has 11 bits and ends at 65504. That suits a network's activations, but not the masks,
 * indices, sizes and sums that exporters also keep in floats. Such a value is "exact", as is all
 * that light nodes make of it, until a layer or a normalisation takes it in. */
#include <math.h>

#include "engine/device/sites.h"

static const float least_normal_half = 0x1p-14F;

static bool is_too_large(float x)
{
    return isfinite(x) && fabsf(x) > GREATEST_HALF;
}

static bool is_too_small(float x)
{
    return x != 0 && fabsf(x) < least_normal_half;
}

/* A tiny weight is as good as zero, but a lone tiny number is there to keep a divisor from zero. */
static bool constant_needs_f32(const struct value *value)
{
    struct tensor tensor = value_tensor(value);
    const float *numbers = tensor.data;
    size_t count = tensor.dtype == DTYPE_F32 ? shape_count(&tensor.shape) : 0;
    bool needs = count == 1 && is_too_small(numbers[0]);
    for (size_t i = 0; i < count; i++)
        needs |= is_too_large(numbers[i]);
    return needs;
}

static bool attrs_need_f32(const struct node *node)
{
    const struct unary *unary = node->attrs;
    if (node->op != &op_unary)
        return false;
    if (unary->kind == UNARY_CLAMP)
        return is_too_small(unary->alpha) || is_too_small(unary->beta);
    return is_too_large(unary->alpha) || is_too_large(unary->beta) || is_too_small(unary->alpha) ||
           is_too_small(unary->beta);
}

static bool may_overflow(const struct node *node)
{
    if (node->op == &op_unary)
        return ((const struct unary *)node->attrs)->kind == UNARY_EXP;
    if (node->op == &op_binary)
        return ((const struct binary_attrs *)node->attrs)->kind == BINARY_POW ||
               (((const struct binary_attrs *)node->attrs)->kind == BINARY_MUL &&
                node->inputs[0] == node->inputs[1]);
    if (node->op != &op_reduce)
        return false;
    enum reduce_kind kind = ((const struct reduce_attrs *)node->attrs)->kind;
    return kind == REDUCE_SUM || kind == REDUCE_PRODUCT;
}

/* Neither bool nor f32: integers, and floats that keep their own type. */
static bool is_other_number(const struct value *value)
{
    return value->type.dtype != DTYPE_F32 && value->type.dtype != DTYPE_BOOL;
}

static bool is_layer(const struct node *node)
{
    return node_is_heavy(node) || node->op == &op_layer_norm || node->op == &op_softmax;
}

struct exactness {
    bool is_wanted; /* a reader makes an integer of it */
    bool is_given;
    bool is_scanned; /* of a constant: `is_given` tells of its elements */
};

static void note_wanted(struct exactness *notes, const struct node *node)
{
    bool is_wanted = false;
    for (size_t i = 0; i < node->n_outputs; i++)
        is_wanted |= notes[node->outputs[i]->id].is_wanted ||
                     (is_other_number(node->outputs[i]) && !is_other_number(node->inputs[0]));
    if (!is_wanted || is_layer(node))
        return;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (node->inputs[i] && node->inputs[i]->type.dtype == DTYPE_F32)
            notes[node->inputs[i]->id].is_wanted = true;
    notes[node->outputs[0]->id].is_wanted = true;
}

/* Any number of nodes may share a large constant, so each is scanned once. */
static bool constant_is_exact(struct exactness *notes, const struct value *constant)
{
    struct exactness *note = &notes[constant->id];
    if (!note->is_scanned)
        note->is_given = constant_needs_f32(constant);
    note->is_scanned = true;
    return note->is_given;
}

/* Whether the node's own operands or arithmetic ask for f32. */
static bool gives_exact(struct exactness *notes, const struct node *node, bool has_layers)
{
    enum { ATTEND_MASK = 3 };
    bool gives = is_other_number(node->inputs[0]) || attrs_need_f32(node) ||
                 (has_layers && may_overflow(node));
    for (size_t i = 0; i < node->n_inputs && !gives; i++) {
        const struct value *input = node->inputs[i];
        if (!input || input->type.dtype != DTYPE_F32 || op_input_in(node->op->deciding_inputs, i))
            continue;
        /* Layers run on halves whatever comes. Attend saturates a mask, constant or not. */
        bool is_mask = node->op == &op_attend && i == ATTEND_MASK;
        gives = input->is_constant ? !is_mask && constant_is_exact(notes, input)
                                   : notes[input->id].is_given && !node_is_heavy(node);
    }
    return gives;
}

bool sites_choose_halves(struct site *sites, const struct program *program, const struct gpu *gpu,
                         struct error *err)
{
    AUTO_FREE struct exactness *notes = mem_new(program->n_values, sizeof *notes);
    if (!notes)
        return error_no_memory(err);
    bool has_layers = false;
    for (size_t at = program->n_instructions; at-- > 0;) {
        note_wanted(notes, program->instructions[at].node);
        has_layers |= node_is_heavy(program->instructions[at].node);
    }
    /* Nothing is known of what the host hands over. Without layers, though, this would leave no
     * halves at all, and they were asked for. */
    for (size_t id = 0; id < program->n_values; id++)
        notes[id].is_given = has_layers;

    for (size_t at = 0; at < program->n_instructions; at++) {
        const struct node *node = program->instructions[at].node;
        struct site *site = &sites[at];
        if (site->kind != SITE_GPU)
            continue;
        bool is_exact = gives_exact(notes, node, has_layers);
        for (size_t i = 0; i < node->n_outputs; i++)
            notes[node->outputs[i]->id].is_given = is_exact && !is_layer(node);
        if (is_exact || (notes[node->outputs[0]->id].is_wanted && !is_layer(node)))
            continue;
        struct cuda_node asked = {node, gpu->device, PRECISION_FP16, DTYPE_F16};
        const struct cuda_op *op = site->op ? gpu->module->find_op(&asked) : NULL;
        if (site->op && (!op || op->host_inputs != site->op->host_inputs))
            continue;
        site->op = op;
        site->floats = DTYPE_F16;
    }
    return true;
}
