/* engine/ir/print.h: a graph as text.
 *
 *     input x: f32[s1,8,8,3]
 *     const w: f32[16,3,3,3]
 *     y: f32[s1,6,6,16] = Conv(x, w) activation=clamp beta=6
 *     output y = y
 *
 * Attributes that are zero are left out. "_" is an absent input. */
#pragma once
#include "base/buffer.h"
#include "engine/ir/graph.h"

void graph_print(const struct graph *graph, struct buffer *out);
/* One such line. */
void node_print(const struct node *node, struct buffer *out);
