/* The standard domain's Attention and RotaryEmbedding. */
#include <inttypes.h>
#include <math.h>

#include "engine/import/onnx/attention.h"
#include "engine/import/onnx/operators.h"

/* From opset 24, a mask may stop short of the last keys, which are then hidden. */
static void apply_mask(struct onnx_node *node, struct attention *attention, struct value *mask)
{
    struct graph *graph = node->graph;
    if (dtype_of(mask) == DTYPE_BOOL)
        attention_allow(graph, attention, mask, -INFINITY);
    else
        attention_add_bias(graph, attention, emit_cast(graph, mask, DTYPE_F32));
    if (node->opset < 24)
        return;
    struct value *have = size_of(graph, mask, -1), *none = size_fixed(graph, 0);
    struct value *lacking =
        emit_binary(graph, BINARY_SUB, size_of(graph, attention->keys, 2), have);
    struct value *pads = sizes_join(graph, none, emit_binary(graph, BINARY_MAX, lacking, none));
    if (!pads || dim_is(type_element(&lacking->type, 0), 0))
        return;
    struct value *hidden = graph_scalar_f32(graph, -INFINITY), *axes = size_fixed(graph, -1);
    attention->bias = graph_emit(graph, &op_pad, NULL, attention->bias, pads, hidden, axes);
}

static struct value *lower_attention(struct onnx_node *node)
{
    enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };
    struct graph *graph = node->graph;
    struct value **in = node->inputs;
    struct attention attention = {
        .queries = in[QUERIES],
        .keys = in[KEYS],
        .values = in[VALUES],
        .scale = onnx_float(node, "scale", 0),
        .softcap = onnx_float(node, "softcap", 0),
    };
    int64_t heads = onnx_int(node, "q_num_heads", 0), key_heads = onnx_int(node, "kv_num_heads", 0);
    int64_t before = onnx_int(node, "left_window_size", -1);
    int64_t after = onnx_int(node, "right_window_size", -1);
    int64_t stage = onnx_int(node, "qk_matmul_output_mode", SCORES_RAW);
    bool is_causal = onnx_flag(node, "is_causal", false);
    onnx_ignore(node, "softmax_precision"); /* it is f32, like the products around it */
    if (stage < 0 || stage >= SCORE_STAGE_COUNT)
        return onnx_refuse(node, "qk_matmul_output_mode %" PRId64, stage);
    if (dtype_of(in[QUERIES]) == DTYPE_F64)
        return onnx_refuse_inputs(node, "input is f64, not f32");
    if (in[KEY_COUNTS] && in[PAST_KEYS])
        return onnx_invalid(node, "it has both past keys and nonpad_kv_seqlen");

    bool is_joined = onnx_rank(node, in[QUERIES]) == 3;
    if (is_joined) {
        attention.queries = attention_split_heads(node, in[QUERIES], heads);
        attention.keys = attention_split_heads(node, in[KEYS], key_heads);
        attention.values = attention_split_heads(node, in[VALUES], key_heads);
    }
    attention_prepend(node, &attention, in[PAST_KEYS], in[PAST_VALUES]);
    if (in[MASK])
        apply_mask(node, &attention, in[MASK]);

    /* The queries are the last places of the sequence, if it is known how many come before. */
    struct value *offset = in[PAST_KEYS] ? size_of(graph, in[PAST_KEYS], 2) : NULL;
    if (in[KEY_COUNTS]) {
        struct value *counts = attention_lengths(graph, &attention, in[KEY_COUNTS]);
        struct value *places = attention_key_places(graph, &attention);
        attention_allow(graph, &attention, emit_binary(graph, BINARY_LESS, places, counts),
                        -INFINITY);
        offset = emit_binary(graph, BINARY_SUB, counts, size_of(graph, attention.queries, 2));
    }
    attention_limit_window(graph, &attention, offset, before, is_causal ? 0 : after);
    attention.zeroes_blind_rows = in[MASK] || in[KEY_COUNTS] || before >= 0;

    struct value *stages[SCORE_STAGE_COUNT], *y = attention_emit(graph, &attention, stages);
    onnx_set_output(node, 1, attention.keys);
    onnx_set_output(node, 2, attention.values);
    onnx_set_output(node, 3, stages[stage]);
    return is_joined ? attention_join_heads(graph, y) : y;
}

/* Turns pairs on the last axis, which are neighbours or else half the axis apart. */
static struct value *rotate(struct graph *graph, struct value *x, struct value *cosines,
                            struct value *sines, bool interleaved)
{
    struct axis_attrs within_pair = {interleaved ? 4 : 3};
    struct value *pairs = interleaved ? reshape_keeping(graph, x, INTS(0, 0, 0, -1, 2))
                                      : reshape_keeping(graph, x, INTS(0, 0, 0, 2, -1));
    struct value *swapped =
        graph_emit(graph, &op_gather, &within_pair, pairs, emit_ints(graph, INTS(1, 0)));
    cosines = emit_unsqueeze(graph, cosines, INTS(within_pair.axis));
    sines = emit_unsqueeze(graph, sines, INTS(within_pair.axis));
    sines = graph_emit(graph, &op_concat, &within_pair, emit_unary(graph, UNARY_NEG, sines), sines);
    struct value *along = emit_binary(graph, BINARY_MUL, pairs, cosines);
    struct value *across = emit_binary(graph, BINARY_MUL, swapped, sines);
    return reshape_to(graph, emit_binary(graph, BINARY_ADD, along, across), emit_shape(graph, x));
}

static struct value *lower_rotary_embedding(struct onnx_node *node)
{
    enum { X, COSINES, SINES, POSITIONS };
    struct graph *graph = node->graph;
    struct value **in = node->inputs, *x = in[X], *tables[] = {in[COSINES], in[SINES]};
    bool interleaved = onnx_flag(node, "interleaved", false);
    int64_t heads = onnx_int(node, "num_heads", 0);
    int64_t turned = onnx_int(node, "rotary_embedding_dim", 0);
    int rank = onnx_rank(node, x);
    if (turned < 0 || (rank != 4 && (rank != 3 || heads < 1)))
        return onnx_invalid(node, "it needs rank 4, or rank 3 and num_heads, and no negative size");

    /* With rank 3 the heads stay after the places, which spares two transposes. */
    if (rank == 3)
        x = reshape_keeping(graph, x, INTS(0, 0, heads, -1));
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (in[POSITIONS])
            tables[i] = graph_emit(graph, &op_gather, NULL, tables[i], in[POSITIONS]);
        if (onnx_rank(node, tables[i]) != 3)
            return onnx_invalid(node, "the angles are not given by batch and place");
        tables[i] = emit_unsqueeze(graph, tables[i], INTS(rank == 3 ? 2 : 1));
    }
    struct value *y;
    if (turned) {
        struct value *cut = size_fixed(graph, turned);
        struct value *rest = slice_between(graph, x, 3, cut, size_fixed(graph, INT64_MAX));
        y = slice_between(graph, x, 3, size_fixed(graph, 0), cut);
        y = rotate(graph, y, tables[0], tables[1], interleaved);
        y = graph_emit(graph, &op_concat, &(struct axis_attrs){3}, y, rest);
    } else {
        y = rotate(graph, x, tables[0], tables[1], interleaved);
    }
    return rank == 3 ? reshape_keeping(graph, y, INTS(0, 0, -1)) : y;
}

const struct onnx_operator onnx_attention_operators[] = {
    {"Attention", 3, 7, .lower = lower_attention},
    {"RotaryEmbedding", 3, 4, .lower = lower_rotary_embedding},
    {0},
};
