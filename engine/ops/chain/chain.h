/* engine/ops/chain/chain.h: layers that run strip by strip, so that the images between them never
 * leave the cache. Only a pass makes a Chain, and only the CPU runs one. */
#pragma once
#include "engine/ops/ops.h"

enum { CHAIN_MOST_LAYERS = 10, CHAIN_MOST_INPUTS = 24, CHAIN_LAYER_INPUTS = 4 };

/* A slot names a tensor: one of the node's inputs, or CHAIN_RESULTS plus a layer's index. */
enum {
    CHAIN_ABSENT = -1,
    CHAIN_RESULTS = CHAIN_MOST_INPUTS,
    CHAIN_SLOTS = CHAIN_RESULTS + CHAIN_MOST_LAYERS,
};

/* Each is the operator of that name on f32 images, with these limits:
 * - A Conv's filter and bias are constant. Its window, like a Pool's, is not dilated in height, and
 *   pads by less than the kernel's.
 * - A Concat joins the channels of Convs and Pools of the chain that nothing else reads.
 * - TO_PIXELS is a Transpose of one of the node's inputs from [N,C,H,W]. */
enum chain_kind {
    CHAIN_NONE,
    CHAIN_BINARY,
    CHAIN_CONCAT,
    CHAIN_CONV,
    CHAIN_POOL,
    CHAIN_TO_PIXELS,
    CHAIN_UNARY,
    CHAIN_KIND_COUNT,
};

struct chain_layer {
    enum chain_kind kind;
    int inputs[CHAIN_LAYER_INPUTS];
    union chain_layer_attrs {
        struct binary_attrs binary;
        struct axis_attrs concat;
        struct conv_attrs conv;
        struct pool_attrs pool;
        struct transpose_attrs transpose;
        struct unary unary;
    } attrs;
};

/* Chain(inputs...) gives, bit for bit, the result of its last layer, which is a Conv, Pool or
 * Concat. A second output holds the mean of each row of that, as [N,H,1,C]. */
extern const struct op op_chain;
struct chain_attrs {
    size_t n_layers;
    struct chain_layer layers[CHAIN_MOST_LAYERS];
};

const struct op *chain_layer_op(enum chain_kind kind);

/* The rest is for the operator's own files. */

/* The prepared block starts with this. An offset of 0 stands for no weights. */
struct chain_weights {
    size_t offsets[CHAIN_MOST_LAYERS];
};

size_t chain_layer_n_inputs(const struct chain_layer *layer);
/* Fills in the tensor of every slot. The layers' results have no data. */
void chain_step_slots(const struct step *step, struct tensor slots[CHAIN_SLOTS]);
/* One layer as a step over whole tensors, which it keeps in `operands`. */
struct step chain_layer_step(const struct step *step, size_t index,
                             const struct tensor slots[CHAIN_SLOTS],
                             struct tensor operands[CHAIN_LAYER_INPUTS + 1]);

size_t chain_workspace_bytes(const struct step *step);
bool chain_run(const struct step *step, struct error *err);
