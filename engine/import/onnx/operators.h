/* engine/import/onnx/operators.h: the ONNX operators that we know, a row each. The rows stand
 * beside their lowerings, in the lower_*.c file of their family; a row without a name ends each
 * table. */
#pragma once
#include "engine/import/onnx/model_file.h"
#include "engine/import/onnx/node.h"

struct onnx_operator {
    const char *name;
    size_t min_inputs, max_inputs; /* the first `min_inputs` are never absent */
    struct value *(*lower)(struct onnx_node *node);
    int variant;      /* tells a shared lowering which operator this is */
    bool only_f32;    /* any other type, once 16-bit floats are widened, is refused */
    bool only_floats; /* likewise, but it takes f64 too */
    /* Otherwise the lowering gets f32 for f16 and bf16, and its results are cast back. */
    bool takes_half_floats;
};

extern const struct onnx_operator onnx_control_operators[], onnx_loss_operators[];
extern const struct onnx_operator onnx_elementwise_operators[], onnx_indexing_operators[],
    onnx_layer_operators[], onnx_movement_operators[], onnx_pooling_operators[],
    onnx_quantized_operators[], onnx_sampling_operators[], onnx_statistics_operators[],
    onnx_microsoft_operators[], onnx_inferd_operators[];
extern const struct onnx_operator onnx_attention_operators[], onnx_einsum_operators[],
    onnx_fused_operators[], onnx_recurrent_operators[], onnx_signal_operators[];

const struct onnx_operator *onnx_find_operator(enum onnx_domain domain, const char *name);
bool onnx_opset_is_known(enum onnx_domain domain, int64_t version);

/* Softmax, of f64 too. */
struct value *onnx_softmax(struct graph *graph, struct value *x, struct softmax_attrs attrs);

/* Lowers the node's attributes and these inputs as that standard operator. */
struct value *onnx_lower_as(struct onnx_node *node, const char *name, struct value **inputs,
                            size_t n_inputs);

/* Lowers a node that has the inputs and attributes of an LSTM, GRU or RNN. */
struct value *onnx_recurrent(struct onnx_node *node, enum cell_kind cell,
                             enum state_rounding rounding);

/* MatMulInteger's i32 sums. Either zero point may be NULL. */
struct value *onnx_multiply_integers(struct graph *graph, struct value *a, struct value *b,
                                     struct value *a_zero, struct value *b_zero);

/* Normalises over the axes from `axis` on. Scale and bias broadcast, and the bias may be NULL. */
struct value *onnx_layer_norm(struct onnx_node *node, const struct layer_norm_attrs *attrs,
                              int64_t axis, struct value *x, struct value *scale,
                              struct value *bias);
