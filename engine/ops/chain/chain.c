/* The types and weights of a Chain are those that its layers' own operators give. */
#include "engine/ops/chain/chain.h"

#include <string.h>

#include "base/mem.h"

DEFINE_ENUM_NAMES(kind_name, "none", "binary", "concat", "conv", "pool", "transpose", "unary")

const struct op *chain_layer_op(enum chain_kind kind)
{
    static const struct op *const ops[CHAIN_KIND_COUNT] = {
        [CHAIN_BINARY] = &op_binary, [CHAIN_CONCAT] = &op_concat,       [CHAIN_CONV] = &op_conv,
        [CHAIN_POOL] = &op_pool,     [CHAIN_TO_PIXELS] = &op_transpose, [CHAIN_UNARY] = &op_unary,
    };
    return ops[kind];
}

size_t chain_layer_n_inputs(const struct chain_layer *layer)
{
    size_t count = MIN(chain_layer_op(layer->kind)->max_inputs, CHAIN_LAYER_INPUTS);
    while (layer->kind == CHAIN_CONCAT && layer->inputs[count - 1] == CHAIN_ABSENT)
        count--;
    return count;
}

/* `types` arrives with the node's inputs, and gains the layers' results. */
static bool infer_layers(const struct chain_attrs *attrs, struct type types[CHAIN_SLOTS],
                         struct error *err)
{
    for (size_t i = 0; i < attrs->n_layers; i++) {
        const struct chain_layer *layer = &attrs->layers[i];
        const struct type *in[CHAIN_LAYER_INPUTS];
        for (size_t j = 0; j < CHAIN_LAYER_INPUTS; j++)
            in[j] = layer->inputs[j] == CHAIN_ABSENT ? NULL : &types[layer->inputs[j]];
        struct inference q = {&layer->attrs, chain_layer_n_inputs(layer), 1, in,
                              &types[CHAIN_RESULTS + i]};
        if (!op_infer(chain_layer_op(layer->kind), &q, err))
            return false;
    }
    return true;
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct chain_attrs *attrs = q->attrs;
    struct type types[CHAIN_SLOTS];
    for (size_t i = 0; i < q->n_in; i++)
        types[i] = *q->in[i];
    if (!infer_layers(attrs, types, err))
        return false;
    for (size_t i = 0; i < q->n_out; i++)
        type_copy_dims(&q->out[i], &types[CHAIN_RESULTS + attrs->n_layers - 1]);
    if (q->n_out > 1)
        q->out[1].dims[2] = dim_const(1);
    return true;
}

void chain_step_slots(const struct step *step, struct tensor slots[CHAIN_SLOTS])
{
    const struct chain_attrs *attrs = step->attrs;
    struct type types[CHAIN_SLOTS];
    for (size_t i = 0; i < step->n_in; i++) {
        slots[i] = step->in[i];
        types[i] = type_from_shape(slots[i].dtype, &slots[i].shape);
        types[i].data = slots[i].data;
    }
    struct error impossible; /* binding has inferred the same */
    infer_layers(attrs, types, &impossible);
    for (size_t i = CHAIN_RESULTS; i < CHAIN_RESULTS + attrs->n_layers; i++)
        slots[i] = (struct tensor){DTYPE_F32, type_shape(&types[i]), NULL};
}

struct step chain_layer_step(const struct step *step, size_t index,
                             const struct tensor slots[CHAIN_SLOTS],
                             struct tensor operands[CHAIN_LAYER_INPUTS + 1])
{
    const struct chain_layer *layer = &((const struct chain_attrs *)step->attrs)->layers[index];
    size_t offset =
        step->prepared ? ((const struct chain_weights *)step->prepared)->offsets[index] : 0;
    for (size_t j = 0; j < CHAIN_LAYER_INPUTS; j++)
        operands[j] =
            layer->inputs[j] == CHAIN_ABSENT ? (struct tensor){0} : slots[layer->inputs[j]];
    operands[CHAIN_LAYER_INPUTS] = slots[CHAIN_RESULTS + index];
    return (struct step){
        .attrs = &layer->attrs,
        .prepared = offset ? (const char *)step->prepared + offset : NULL,
        .kernels = step->kernels,
        .n_in = chain_layer_n_inputs(layer),
        .n_out = 1,
        .in = operands,
        .out = operands + CHAIN_LAYER_INPUTS,
    };
}

static double operations(const struct step *step)
{
    const struct chain_attrs *attrs = step->attrs;
    struct tensor slots[CHAIN_SLOTS], operands[CHAIN_LAYER_INPUTS + 1];
    chain_step_slots(step, slots);
    double sum = 0;
    for (size_t i = 0; i < attrs->n_layers; i++) {
        const struct op *op = chain_layer_op(attrs->layers[i].kind);
        struct step layer = chain_layer_step(step, i, slots, operands);
        sum += op->operations ? op->operations(&layer) : 0;
    }
    return sum;
}

static bool prepare_conv(const struct node *node, size_t index, const struct type *types,
                         const struct kernels *kernels, struct prepared *out, struct error *err)
{
    struct chain_layer *layer = &((struct chain_attrs *)node->attrs)->layers[index];
    struct value x = {.type = types[layer->inputs[CONV_X]]};
    struct value y = {.type = types[CHAIN_RESULTS + index]};
    struct node conv = {
        .op = &op_conv,
        .attrs = &layer->attrs,
        .n_inputs = CHAIN_LAYER_INPUTS,
        .n_outputs = 1,
        .inputs =
            (struct value *[CHAIN_LAYER_INPUTS]){&x, node->inputs[layer->inputs[CONV_FILTER]]},
        .outputs = (struct value *[]){&y},
    };
    return op_conv.prepare(&conv, kernels, out, err);
}

static bool join_weights(const struct chain_attrs *attrs, const struct prepared *parts,
                         struct prepared *out, struct error *err)
{
    struct chain_weights header = {0};
    out->size_bytes = round_up(sizeof header, MEM_ALIGNMENT);
    for (size_t i = 0; i < attrs->n_layers; i++) {
        if (!parts[i].data)
            continue;
        header.offsets[i] = out->size_bytes;
        out->size_bytes += parts[i].size_bytes;
        out->packed_inputs |= INPUT_BIT(attrs->layers[i].inputs[CONV_FILTER]);
    }
    out->data = mem_aligned(out->size_bytes);
    if (!out->data)
        return error_no_memory(err);
    memcpy(out->data, &header, sizeof header);
    for (size_t i = 0; i < attrs->n_layers; i++)
        if (parts[i].data)
            memcpy((char *)out->data + header.offsets[i], parts[i].data, parts[i].size_bytes);
    return true;
}

static bool prepare(const struct node *node, const struct kernels *kernels, struct prepared *out,
                    struct error *err)
{
    const struct chain_attrs *attrs = node->attrs;
    struct type types[CHAIN_SLOTS];
    for (size_t i = 0; i < node->n_inputs; i++)
        types[i] = node->inputs[i]->type;

    struct prepared parts[CHAIN_MOST_LAYERS] = {0};
    bool ok = infer_layers(attrs, types, err);
    for (size_t i = 0, room = out->max_bytes; ok && i < attrs->n_layers; i++) {
        if (attrs->layers[i].kind != CHAIN_CONV)
            continue;
        parts[i].max_bytes = room;
        ok = prepare_conv(node, i, types, kernels, &parts[i], err) &&
             (parts[i].data || /* a strip cannot stop to pack */
              error_set(err, ERROR_TOO_LARGE,
                        "the packed weights are too large for so small a file"));
        room -= parts[i].size_bytes;
    }
    ok = ok && join_weights(attrs, parts, out, err);
    for (size_t i = 0; i < attrs->n_layers; i++)
        mem_free(parts[i].data);
    return ok;
}

/* Every image holds the rows along axis 0, except one that a Binary repeats for each. */
static int row_axis(const struct node *node, const int *input_axes)
{
    const struct chain_attrs *attrs = node->attrs;
    struct dim rows = node->outputs[0]->type.dims[0];
    for (size_t i = 0; i < attrs->n_layers; i++) {
        const struct chain_layer *layer = &attrs->layers[i];
        for (size_t j = 0; j < CHAIN_LAYER_INPUTS; j++) {
            int slot = layer->inputs[j];
            if (slot == CHAIN_ABSENT || slot >= CHAIN_RESULTS ||
                op_input_in(chain_layer_op(layer->kind)->parameter_inputs, j))
                continue;
            const struct type *in = &node->inputs[slot]->type;
            bool has_rows = input_axes[slot] == 0 && in->rank == 4 && dim_same(in->dims[0], rows);
            bool repeats = input_axes[slot] == ROWS_ABSENT && layer->kind == CHAIN_BINARY &&
                           (in->rank < 4 || dim_is(in->dims[0], 1));
            if (!has_rows && !repeats)
                return ROWS_MIXED;
        }
    }
    return 0;
}

#define LAYER_ATTR(i) \
    ATTR_NAMED("layer" #i, ATTR_KIND_ENUM, struct chain_attrs, layers[i].kind, kind_name)

const struct op op_chain = {
    .name = "Chain",
    .min_inputs = 1,
    .max_inputs = ANY_NUMBER,
    .max_outputs = 2,
    .traits = OP_STRIDED_OUTPUT,
    ATTRS(struct chain_attrs, LAYER_ATTR(0), LAYER_ATTR(1), LAYER_ATTR(2), LAYER_ATTR(3),
          LAYER_ATTR(4), LAYER_ATTR(5), LAYER_ATTR(6), LAYER_ATTR(7), LAYER_ATTR(8), LAYER_ATTR(9)),
    .infer = infer,
    .run = chain_run,
    .workspace_bytes = chain_workspace_bytes,
    .operations = operations,
    .prepare = prepare,
    .row_axis = row_axis,
};
