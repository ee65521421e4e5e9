/* The fused operators that ONNX Runtime's optimiser leaves in a model. They are taken apart, for
 * our own passes to fuse. */
#include "engine/import/onnx/activations.h"
#include "engine/import/onnx/attention.h"
#include "engine/import/onnx/operators.h"

enum { QUANTIZED_EMBEDDING_INPUTS = 18 };

/* The variants of the embeddings, and of the normalisations. */
enum { OF_FLOATS, QUANTIZED };
enum { CENTRED, SIMPLIFIED };

static struct value *lower_gelu(struct onnx_node *node)
{
    return emit_unary(node->graph, node->variant,
                      emit_biased(node->graph, node->inputs[0], node->inputs[1]));
}

static struct value *lower_quick_gelu(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0];
    struct value *gate = emit_with_number(graph, BINARY_MUL, x, onnx_float(node, "alpha", 1.702F));
    return emit_binary(graph, BINARY_MUL, x, emit_unary(graph, UNARY_SIGMOID, gate));
}

static struct value *matmul_operand(struct onnx_node *node, struct value *x, const char *last_flag,
                                    const char *batch_flag)
{
    bool swaps_last = onnx_flag(node, last_flag, false);
    bool moves_first = onnx_flag(node, batch_flag, false); /* to just before the last axis */
    int rank = swaps_last || moves_first ? onnx_rank(node, x) : 0;
    if (rank < 2)
        return x;
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < rank - 2; axis++)
        perm[axis] = axis + moves_first;
    perm[rank - 2 + swaps_last] = moves_first ? 0 : rank - 2;
    perm[rank - 1 - swaps_last] = rank - 1;
    return emit_transpose(node->graph, x, (struct ints){(size_t)rank, perm});
}

static struct value *lower_fused_matmul(struct onnx_node *node)
{
    float alpha = onnx_float(node, "alpha", 1);
    struct value *a = matmul_operand(node, node->inputs[0], "transA", "transBatchA");
    struct value *b = matmul_operand(node, node->inputs[1], "transB", "transBatchB");
    struct value *y = graph_emit(node->graph, &op_matmul, NULL, a, b);
    return emit_scaled(node->graph, y, alpha);
}

static struct onnx_activation read_activation(struct onnx_node *node)
{
    ProtobufCBinaryData name = onnx_string(node, "activation");
    return name.len ? *onnx_find_activation(node, name) : (struct onnx_activation){0};
}

static struct value *lower_fused_gemm(struct onnx_node *node)
{
    struct onnx_activation named = read_activation(node);
    struct unary function = named.function;
    if (named.n_parameters > 0)
        function.alpha = onnx_float(node, "activation_alpha", function.alpha);
    if (named.n_parameters > 1) {
        const char *second = function.kind == UNARY_ELU ? "activation_gamma" : "activation_beta";
        function.beta = onnx_float(node, second, function.beta);
    }
    struct value *y = onnx_lower_as(node, "Gemm", node->inputs, node->n_inputs);
    return graph_emit(node->graph, &op_unary, &function, y);
}

static struct value *lower_fused_conv(struct onnx_node *node)
{
    struct onnx_activation named = read_activation(node);
    const struct value *given = onnx_value(node, "activation_params", KIND_FLOATS);
    int64_t count = given ? MIN(named.n_parameters, given->type.dims[0].size) : 0;
    if (count > 0)
        named.function.alpha = ((const float *)value_data(given))[0];
    if (count > 1)
        named.function.beta = ((const float *)value_data(given))[1];
    struct value *residual = node->inputs[3];
    struct value *y =
        emit_biased(node->graph, onnx_lower_as(node, "Conv", node->inputs, 3), residual);
    return graph_emit(node->graph, &op_unary, &named.function, y);
}

static struct value *lower_skip_layer_norm(struct onnx_node *node)
{
    enum { X, SKIP, SCALE };
    struct value **in = node->inputs;
    struct layer_norm_attrs attrs = {onnx_float(node, "epsilon", 1e-12F),
                                     node->variant == SIMPLIFIED};
    struct value *shift = attrs.keeps_mean ? NULL : in[3], *bias = in[attrs.keeps_mean ? 3 : 4];
    struct value *sum =
        emit_binary(node->graph, BINARY_ADD, emit_biased(node->graph, in[X], bias), in[SKIP]);
    onnx_set_output(node, 3, sum);
    return onnx_layer_norm(node, &attrs, -1, sum, in[SCALE], shift);
}

/* How many tokens of each sequence the mask keeps; zeros without one. */
static struct value *count_tokens(struct graph *graph, struct value *tokens, struct value *mask)
{
    if (!mask) {
        struct value *zero = emit_zero(graph, DTYPE_I32);
        return graph_emit(graph, &op_expand, NULL, zero, size_of(graph, tokens, 0));
    }
    struct value *kept = size_with(graph, emit_cast(graph, mask, DTYPE_I64), BINARY_EQUAL, 1);
    kept = emit_cast(graph, kept, DTYPE_I32);
    struct reduce_attrs sum = {.kind = REDUCE_SUM};
    return emit_squeeze(graph, graph_emit(graph, &op_reduce, &sum, kept, size_fixed(graph, 1)),
                        INTS(1));
}

/* An embedding's weights, or those rows of them. In the quantised operator, the five sets of
 * weights are followed by the mask, their five scales and their five zero points. */
static struct value *embedding(struct onnx_node *node, size_t input, struct value *rows)
{
    enum { TO_SCALE = 6, TO_ZERO_POINT = 11 };
    struct value **in = node->inputs + input;
    struct value *y = rows ? graph_emit(node->graph, &op_gather, NULL, *in, rows) : *in;
    if (node->variant != QUANTIZED || !y)
        return y;
    return graph_emit(node->graph, &op_dequantize, NULL, y, in[TO_SCALE], in[TO_ZERO_POINT]);
}

static struct value *lower_embed_layer_norm(struct onnx_node *node)
{
    enum { TOKENS, SEGMENTS, BY_TOKEN, BY_PLACE, BY_SEGMENT, SCALE, BIAS, MASK, PLACES };
    struct graph *graph = node->graph;
    struct value **in = node->inputs;
    bool is_quantized = node->variant == QUANTIZED;
    struct layer_norm_attrs attrs = {.epsilon = onnx_float(node, "epsilon", 1e-12F)};
    onnx_ignore(node, "mask_index_type"); /* says only whether the counts are wanted */
    if (!in[BY_TOKEN] || !in[BY_PLACE] || !in[SCALE] || !in[SEGMENTS] != !in[BY_SEGMENT] ||
        (is_quantized && node->n_inputs != QUANTIZED_EMBEDDING_INPUTS))
        return onnx_invalid(node, "a table or a scale is missing");

    struct value *places = in[PLACES];
    if (!places || is_quantized)
        places = count_up_to(graph, size_of(graph, in[TOKENS], 1));
    struct value *sum = embedding(node, BY_TOKEN, in[TOKENS]);
    sum = emit_binary(graph, BINARY_ADD, sum, embedding(node, BY_PLACE, places));
    if (in[SEGMENTS])
        sum = emit_binary(graph, BINARY_ADD, sum, embedding(node, BY_SEGMENT, in[SEGMENTS]));
    onnx_set_output(node, 1, count_tokens(graph, in[TOKENS], in[MASK]));
    onnx_set_output(node, 2, sum);
    struct value *scale = embedding(node, SCALE, NULL);
    return onnx_layer_norm(node, &attrs, -1, sum, scale, embedding(node, BIAS, NULL));
}

/* What the three attention operators have in common. */
struct encoder {
    struct attention attention;
    int64_t heads;
    float penalty;
    bool is_causal;
};

static struct encoder read_encoder(struct onnx_node *node)
{
    return (struct encoder){
        .attention.scale = onnx_float(node, "scale", 0),
        .heads = onnx_int(node, onnx_required(node, "num_heads"), 1),
        .penalty = onnx_float(node, "mask_filter_value", -10000),
        .is_causal = onnx_flag(node, "unidirectional", false),
    };
}

/* The vector holds the sequences' ends, and then their starts if it is known to be twice as long.
 */
static struct value *between_bounds(struct graph *graph, const struct attention *attention,
                                    struct value *bounds)
{
    struct value *places = attention_key_places(graph, attention);
    if (!places)
        return NULL;
    struct dim twice = dim_mul(attention->queries->type.dims[0], dim_const(2));
    if (!dim_same(bounds->type.dims[0], twice))
        return emit_binary(graph, BINARY_LESS, places, attention_lengths(graph, attention, bounds));
    bounds = emit_reshape(graph, bounds, INTS(2, -1));
    struct value *ends = attention_lengths(graph, attention, slice_at(graph, bounds, 0, 0));
    struct value *starts = attention_lengths(graph, attention, slice_at(graph, bounds, 0, 1));
    struct value *has_begun = emit_binary(graph, BINARY_LESS_EQUAL, starts, places);
    return emit_binary(graph, BINARY_AND, has_begun, emit_binary(graph, BINARY_LESS, places, ends));
}

static void apply_mask(struct onnx_node *node, struct encoder *encoder, struct value *mask)
{
    struct graph *graph = node->graph;
    struct value *allowed;
    int rank = onnx_rank(node, mask);
    if (rank == 1) {
        allowed = between_bounds(graph, &encoder->attention, mask);
    } else if (rank == 2 || rank == 3) {
        struct value *zero = size_fixed(graph, 0);
        allowed = emit_binary(graph, BINARY_LESS, zero, emit_cast(graph, mask, DTYPE_I64));
        allowed = emit_unsqueeze(graph, allowed, rank == 2 ? INTS(1, 2) : INTS(1));
    } else {
        allowed = onnx_refuse_inputs(node, "a mask of rank %d", rank);
    }
    attention_allow(graph, &encoder->attention, allowed, encoder->penalty);
}

/* The offset of a causal window, for the keys before the past joins them. ONNX Runtime hides
 * nothing from the last query, which shows only where there are more new keys than queries. */
static struct value *causal_offset(struct graph *graph, const struct attention *attention,
                                   struct value *past_keys)
{
    enum { PLACES = 2 };
    struct value *offset = past_keys ? size_of(graph, past_keys, PLACES) : NULL;
    struct value *queries = size_of(graph, attention->queries, PLACES);
    struct value *keys = size_of(graph, attention->keys, PLACES);
    if (graph_failed(graph) ||
        dim_same(type_element(&queries->type, 0), type_element(&keys->type, 0)))
        return offset;
    struct value *places = emit_unsqueeze(graph, count_up_to(graph, queries), INTS(1));
    struct value *is_last =
        emit_binary(graph, BINARY_EQUAL, places, size_with(graph, queries, BINARY_SUB, 1));
    struct value *reach = graph_emit(graph, &op_where, NULL, is_last, keys, size_fixed(graph, 0));
    return emit_biased(graph, reach, offset);
}

/* `past` holds the earlier keys and values, or two NULLs. */
static struct value *attend(struct onnx_node *node, struct encoder *encoder, struct value *mask,
                            struct value *bias, struct value *const *past)
{
    struct graph *graph = node->graph;
    struct attention *attention = &encoder->attention;
    struct value *offset = encoder->is_causal ? causal_offset(graph, attention, past[0]) : NULL;
    attention_prepend(node, attention, past[0], past[1]);
    if (mask)
        apply_mask(node, encoder, mask);
    attention_add_bias(graph, attention, bias);
    if (encoder->is_causal)
        attention_limit_window(graph, attention, offset, -1, 0);
    struct value *stages[SCORE_STAGE_COUNT];
    return attention_join_heads(graph, attention_emit(graph, attention, stages));
}

/* For queries, keys and values that lie side by side on the last axis of `all`. */
static struct value *attend_to_self(struct onnx_node *node, struct value *all, struct value *mask,
                                    struct value *bias, struct value *past)
{
    struct graph *graph = node->graph;
    struct encoder encoder = read_encoder(node);
    struct attention *attention = &encoder.attention;
    struct ints widths = onnx_ints(node, "qkv_hidden_sizes");
    onnx_expect(node, "do_rotary", 0);
    onnx_ignore(node, "rotary_embedding_dim");
    onnx_expect(node, "past_present_share_buffer", 0);
    if (widths.count && widths.count != 3)
        return onnx_invalid(node, "qkv_hidden_sizes has %zu numbers, not 3", widths.count);

    struct value **parts[] = {&attention->queries, &attention->keys, &attention->values};
    struct value *third = size_with(graph, size_of(graph, all, -1), BINARY_DIV, 3);
    struct value *begin = size_fixed(graph, 0);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct value *width = widths.count ? size_fixed(graph, widths.at[i]) : third;
        struct value *end = emit_binary(graph, BINARY_ADD, begin, width);
        *parts[i] =
            attention_split_heads(node, slice_between(graph, all, -1, begin, end), encoder.heads);
        begin = end;
    }
    struct value *earlier[] = {slice_at(graph, past, 0, 0), slice_at(graph, past, 0, 1)};
    struct value *y = attend(node, &encoder, mask, bias, earlier);
    if (node->n_outputs > 1) {
        struct value *keys = emit_unsqueeze(graph, attention->keys, INTS(0));
        struct value *values = emit_unsqueeze(graph, attention->values, INTS(0));
        node->outputs[1] = graph_emit(graph, &op_concat, NULL, keys, values);
    }
    return y;
}

static struct value *lower_attention(struct onnx_node *node)
{
    enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    struct value **in = node->inputs;
    struct value *all = graph_emit(node->graph, &op_matmul, NULL, in[X], in[WEIGHTS]);
    return attend_to_self(node, emit_biased(node->graph, all, in[BIAS]), in[MASK], in[SCORE_BIAS],
                          in[PAST]);
}

static struct value *lower_quantized_attention(struct onnx_node *node)
{
    enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO, WEIGHT_ZERO, PAST };
    struct graph *graph = node->graph;
    struct value **in = node->inputs;
    struct value *sums =
        onnx_multiply_integers(graph, in[X], in[WEIGHTS], in[X_ZERO], in[WEIGHT_ZERO]);
    struct value *scale = emit_binary(graph, BINARY_MUL, in[X_SCALE], in[WEIGHT_SCALE]);
    struct value *all = emit_binary(graph, BINARY_MUL, emit_cast(graph, sums, DTYPE_F32), scale);
    return attend_to_self(node, emit_biased(graph, all, in[BIAS]), in[MASK], NULL, in[PAST]);
}

/* The input may be [batch, places, heads * depth], or have its heads first already. It takes its
 * share of the bias from `*used` on. */
static struct value *biased_heads(struct onnx_node *node, const struct encoder *encoder,
                                  struct value *x, struct value *bias, struct value **used)
{
    struct graph *graph = node->graph;
    if (onnx_rank(node, x) == 4)
        return x;
    if (bias) {
        struct value *end = emit_binary(graph, BINARY_ADD, *used, size_of(graph, x, -1));
        x = emit_biased(graph, x, slice_between(graph, bias, 0, *used, end));
        *used = end;
    }
    return attention_split_heads(node, x, encoder->heads);
}

static struct value *lower_multi_head_attention(struct onnx_node *node)
{
    enum { QUERIES, KEYS, VALUES, BIAS, MASK, SCORE_BIAS, PAST_KEYS, PAST_VALUES, SHARED_PAST };
    struct value **in = node->inputs;
    struct encoder encoder = read_encoder(node);
    struct attention *attention = &encoder.attention;
    if (!in[KEYS] || !in[VALUES])
        return onnx_refuse_inputs(node, "packed queries, keys and values");
    for (size_t i = SHARED_PAST; i < node->n_inputs; i++)
        if (in[i])
            return onnx_refuse_inputs(node, "a past that shares its buffer");

    struct value *used = size_fixed(node->graph, 0);
    attention->queries = biased_heads(node, &encoder, in[QUERIES], in[BIAS], &used);
    attention->keys = biased_heads(node, &encoder, in[KEYS], in[BIAS], &used);
    attention->values = biased_heads(node, &encoder, in[VALUES], in[BIAS], &used);
    struct value *y = attend(node, &encoder, in[MASK], in[SCORE_BIAS], in + PAST_KEYS);
    onnx_set_output(node, 1, attention->keys);
    onnx_set_output(node, 2, attention->values);
    return y;
}

const struct onnx_operator onnx_fused_operators[] = {
    {"Attention", 2, 7, .lower = lower_attention},
    {"BiasGelu", 2, 2, .lower = lower_gelu, .variant = UNARY_GELU},
    {"EmbedLayerNormalization", 1, 9, .lower = lower_embed_layer_norm},
    {"FastGelu", 1, 2, .lower = lower_gelu, .variant = UNARY_GELU_TANH},
    {"FusedConv", 2, 4, .lower = lower_fused_conv},
    {"FusedGemm", 2, 3, .lower = lower_fused_gemm, .only_f32 = true},
    {"FusedMatMul", 2, 2, .lower = lower_fused_matmul, .only_f32 = true},
    {"Gelu", 1, 1, .lower = lower_gelu, .variant = UNARY_GELU},
    {"MultiHeadAttention", 1, 10, .lower = lower_multi_head_attention},
    {"QAttention", 5, 9, .lower = lower_quantized_attention},
    {"QEmbedLayerNormalization", 1, QUANTIZED_EMBEDDING_INPUTS, .lower = lower_embed_layer_norm,
     .variant = QUANTIZED},
    {"QuickGelu", 1, 1, .lower = lower_quick_gelu, .only_f32 = true},
    {"SkipLayerNormalization", 3, 5, .lower = lower_skip_layer_norm, .only_f32 = true},
    {"SkipSimplifiedLayerNormalization", 3, 4, .lower = lower_skip_layer_norm,
     .variant = SIMPLIFIED, .only_f32 = true},
    {0},
};
