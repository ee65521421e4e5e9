/* engine/passes/match.h: questions that passes ask about values. A value may be NULL. */
#pragma once
#include "engine/ops/emit.h"

/* The producer, if it is of that kind. */
struct node *match_unary(const struct value *value, enum unary_kind kind);
struct node *match_binary(const struct value *value, enum binary_kind kind);
/* The producer, if it is such an operator and the node that is being visited is its only user. */
struct node *match_sole(const struct value *value, const struct op *op);
struct node *match_sole_unary(const struct value *value, enum unary_kind kind);
struct node *match_sole_binary(const struct value *value, enum binary_kind kind);

/* Whether it is one constant f32 that leaves the rank of `beside` alone when they broadcast. */
bool match_scalar(const struct value *value, const struct value *beside, float *number);
/* For a Binary of that kind with such a scalar, which only a sum or a product may have first: the
 * other input. Else NULL. */
struct value *match_with_scalar(const struct value *value, enum binary_kind kind, float *number);
/* Whether it holds one integer, which is that size for every request. */
bool match_size(const struct type *type, struct dim size);
/* Whether it is a constant, perhaps still to be dequantised or transposed. */
bool match_weights(const struct value *value);
/* Whether both have the same shape for every request. */
bool match_same_shape(const struct value *a, const struct value *b);
/* Reads a Transpose's permutation, if that is known. */
bool match_transpose(const struct value *value, int64_t perm[MAX_RANK]);
/* Element `index` of an integer constant of at most 32 bits; 0 for NULL. */
int64_t match_integer(const struct value *value, size_t index);

/* Copies of a node's attributes and inputs, for making a variant of it. */
void *node_copy_attrs(struct graph *graph, const struct node *node);
struct value **node_copy_inputs(struct graph *graph, const struct node *node);

static inline enum binary_kind binary_kind_of(const struct node *node)
{
    return ((const struct binary_attrs *)node->attrs)->kind;
}
