/* engine/passes/token_contents.h: a part of the proof about padding. It follows what a value's
 * elements are, so that a mask is still known when it has become a bias or a sum's weights. */
#pragma once
#include "engine/ir/evaluate.h"
#include "engine/passes/flat_index.h"
#include "kernels/wide.h"

/* The graph's symbols do not say that the inputs are equally long, so the proof has its own. */
enum { SYMBOL_ROWS = 1, SYMBOL_TOKENS = 2 };
static const struct dim dim_rows = {1, SYMBOL_ROWS}, dim_tokens = {1, SYMBOL_TOKENS};

/* All zeros means that nothing is known. */
struct contents {
    enum {
        CONTENTS_OTHER,
        CONTENTS_UNIFORM,        /* one number everywhere */
        CONTENTS_MASK,           /* one number for masked tokens, and one for the others */
        CONTENTS_ZERO_IF_MASKED, /* anything, times a mask */
    } kind;
    union wide numbers[2];   /* for masked tokens and the others, in the value's own type */
    struct flat_index index; /* other contents may be a part of an index into the mask */
    int place;               /* of the token axis that they go by; 1 is the last axis */
    int row_place; /* likewise for the rows, so that one row's mask never meets another's */
};

/* What the proof knows of a value. Arrays of these go by value id. */
struct token_fact {
    struct type type;
    struct contents contents;
    bool is_stable; /* a run on fewer columns gives the same, cut short along the token axes */

    /* If it is not stable: */
    const struct token_fact *viewed; /* a stable value with the same bytes, or NULL */
    const struct node *culprit;      /* where that began */
    size_t culprit_index;
};

/* NULL for an absent input. */
static inline const struct token_fact *token_input(const struct token_fact *facts,
                                                   const struct node *node, size_t input)
{
    return node->inputs[input] ? &facts[node->inputs[input]->id] : NULL;
}

struct contents contents_of_constant(const struct type *type);
/* Of the input that is taken for the mask. */
struct contents contents_of_mask(enum dtype dtype);
struct contents contents_of_view(const struct token_fact *x, const struct type *y);
struct contents contents_of_expand(const struct token_fact *x);
struct contents contents_of_range(const struct token_fact *facts, const struct node *range);
/* A mask, if the Gather spells mask[row, position]. */
struct contents contents_of_gather(const struct token_fact *facts, const struct node *gather);
/* Adds what arithmetic tells to the fact of the node's output, whose stability is settled. */
void contents_follow_arithmetic(struct token_fact *facts, const struct node *node,
                                struct evaluator *evaluator);

bool contents_are_zero_if_masked(const struct token_fact *fact);
/* Whether, as attention's bias, it leaves masked keys no weight and the others as they are. */
bool contents_hide_masked_keys(const struct token_fact *bias);
