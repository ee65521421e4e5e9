/* engine/import/onnx/attention.h: the parts that all of ONNX's attention operators are built from.
 * Queries, keys and values are [batch, heads, places, depth]. */
#pragma once
#include "engine/import/onnx/node.h"

struct attention {
    struct value *queries, *keys, *values; /* groups of the queries' heads may share a key's */
    struct value *bias;                    /* added to the scores, or NULL */
    float scale;                           /* 0 for one over the root of the depth */
    float softcap;                         /* 0 for none */
    bool zeroes_blind_rows; /* a query whose whole bias is -infinity gives zeros, not NaN */
};

/* The scores on their way, in the order of ONNX's qk_matmul_output_mode. */
enum score_stage { SCORES_RAW, SCORES_CAPPED, SCORES_BIASED, SCORES_WEIGHTS, SCORE_STAGE_COUNT };

struct value *attention_emit(struct graph *graph, const struct attention *attention,
                             struct value *stages[SCORE_STAGE_COUNT]);

/* From [batch, places, heads * depth], and back. */
struct value *attention_split_heads(struct onnx_node *node, struct value *x, int64_t heads);
struct value *attention_join_heads(struct graph *graph, struct value *x);

/* Puts earlier keys and values, if there are any, before the new ones. */
void attention_prepend(struct onnx_node *node, struct attention *attention, struct value *keys,
                       struct value *values);

void attention_add_bias(struct graph *graph, struct attention *attention, struct value *bias);
/* Adds the penalty where `allowed` is false. */
void attention_allow(struct graph *graph, struct attention *attention, struct value *allowed,
                     float penalty);
/* Lets query i see the keys from i + offset - before to i + offset + after. A negative bound is
 * none, and a NULL offset is 0. */
void attention_limit_window(struct graph *graph, struct attention *attention, struct value *offset,
                            int64_t before, int64_t after);
/* Turns a length for each member of the batch into i64 [batch, 1, 1, 1]. */
struct value *attention_lengths(struct graph *graph, const struct attention *attention,
                                struct value *lengths);
/* 0, 1, ... for the keys. */
struct value *attention_key_places(struct graph *graph, const struct attention *attention);
