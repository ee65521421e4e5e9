#include "engine/passes/token_contents.h"

#include <string.h>

#include "engine/passes/match.h"

enum { MASKED, KEPT }; /* indices of `numbers` */
enum { MAX_SCALAR_INPUTS = 3 };

/* Nothing bounds the scores, so a bias such as -10000 might leave a masked key some weight. */
static const float highest_masking_bias = -1e30F;

static void store_one(union wide *number, enum dtype dtype)
{
    wide_store(number, dtype, &(union wide){1}, DTYPE_I64, 1);
}

static double number_of(const struct token_fact *fact, int which)
{
    double number;
    union wide wide;
    wide_load(&wide, &fact->contents.numbers[which], fact->type.dtype, 1, 1);
    wide_store(&number, DTYPE_F64, &wide, fact->type.dtype, 1);
    return number;
}

bool contents_are_zero_if_masked(const struct token_fact *fact)
{
    return fact->contents.kind == CONTENTS_ZERO_IF_MASKED ||
           (fact->contents.kind == CONTENTS_MASK && number_of(fact, MASKED) == 0);
}

bool contents_hide_masked_keys(const struct token_fact *bias)
{
    return bias->contents.kind == CONTENTS_MASK && bias->contents.place == 1 &&
           number_of(bias, KEPT) == 0 && number_of(bias, MASKED) <= highest_masking_bias;
}

struct contents contents_of_constant(const struct type *type)
{
    if (!type->data || !type_is_single(type))
        return (struct contents){0};
    struct contents contents = {.kind = CONTENTS_UNIFORM};
    for (int which = MASKED; which <= KEPT; which++)
        memcpy(&contents.numbers[which], type->data, dtype_size(type->dtype));
    return contents;
}

struct contents contents_of_mask(enum dtype dtype)
{
    struct contents contents = {.kind = CONTENTS_MASK, .place = 1, .row_place = 2};
    store_one(&contents.numbers[KEPT], dtype);
    return contents;
}

/* They last only where the view adds or drops axes of size 1. */
struct contents contents_of_view(const struct token_fact *x, const struct type *y)
{
    struct contents contents = x->contents;
    for (int in_x = x->type.rank - 1, in_y = y->rank - 1;; in_x--, in_y--) {
        while (in_x >= 0 && dim_is(x->type.dims[in_x], 1))
            in_x--;
        while (in_y >= 0 && dim_is(y->dims[in_y], 1))
            in_y--;
        if (in_x < 0 && in_y < 0)
            return contents;
        if (in_x < 0 || in_y < 0 || !dim_same(x->type.dims[in_x], y->dims[in_y]))
            return (struct contents){0};
        if (x->type.rank - in_x == x->contents.place)
            contents.place = y->rank - in_y;
        if (x->type.rank - in_x == x->contents.row_place)
            contents.row_place = y->rank - in_y;
    }
}

struct contents contents_of_expand(const struct token_fact *x)
{
    bool lasts = x->contents.kind == CONTENTS_UNIFORM || x->contents.kind == CONTENTS_MASK;
    return lasts ? x->contents : (struct contents){0};
}

struct contents contents_of_range(const struct token_fact *facts, const struct node *range)
{
    struct flat_index index = flat_index_of_range(&token_input(facts, range, 0)->type,
                                                  &token_input(facts, range, 2)->type,
                                                  &facts[range->outputs[0]->id].type, dim_rows);
    return (struct contents){
        .index = index,
        .place = index.kind == FLAT_POSITIONS,
        .row_place = index.kind == FLAT_ROW_NUMBERS,
    };
}

struct contents contents_of_gather(const struct token_fact *facts, const struct node *gather)
{
    const struct token_fact *table = token_input(facts, gather, 0), *mask = table->viewed;
    const struct contents *at = &token_input(facts, gather, 1)->contents;
    if (!mask || mask->contents.kind != CONTENTS_MASK || mask->type.rank != 2 ||
        !dim_same(mask->type.dims[1], dim_tokens) ||
        !flat_index_keeps_to_rows(&at->index, gather, &table->type, &mask->type, dim_rows))
        return (struct contents){0};
    struct contents contents = mask->contents;
    contents.place = at->place + table->type.rank - 1;
    contents.row_place = at->row_place + table->type.rank - 1;
    return contents;
}

/* What the operator makes of the inputs' numbers for masked tokens, or for the others. */
static bool evaluate(const struct token_fact *facts, const struct node *node,
                     struct evaluator *evaluator, int which, union wide *result)
{
    struct tensor operands[MAX_SCALAR_INPUTS + 1];
    union wide numbers[MAX_SCALAR_INPUTS];
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct token_fact *x = token_input(facts, node, i);
        numbers[i] = x->contents.numbers[which];
        operands[i] = (struct tensor){.dtype = x->type.dtype, .data = &numbers[i]};
    }
    operands[node->n_inputs] =
        (struct tensor){.dtype = node->outputs[0]->type.dtype, .data = result};
    struct error ignored;
    return evaluator_run(evaluator, node, operands, &ignored);
}

/* A function of numbers, and of masks that go by the same axes, is another such. */
static bool follow_numbers(const struct token_fact *facts, const struct node *node,
                           struct evaluator *evaluator, struct contents *y)
{
    const struct op *op = node->op;
    if (op != &op_binary && op != &op_cast && op != &op_unary && op != &op_where)
        return false;
    struct contents result = {.kind = CONTENTS_UNIFORM};
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct contents *x = &token_input(facts, node, i)->contents;
        bool agrees = result.kind == CONTENTS_UNIFORM ||
                      (x->place == result.place && x->row_place == result.row_place);
        if (x->kind == CONTENTS_MASK && agrees)
            result = *x;
        else if (x->kind != CONTENTS_UNIFORM)
            return false;
    }
    for (int which = MASKED; which <= KEPT; which++)
        if (!evaluate(facts, node, evaluator, which, &result.numbers[which]))
            return false;
    *y = result;
    return true;
}

/* For a product or a sum, which the caller tries both ways round. */
static bool follow_ordered(enum binary_kind kind, const struct token_fact *a,
                           const struct token_fact *b, struct token_fact *y)
{
    if (kind == BINARY_MUL && y->is_stable && contents_are_zero_if_masked(a)) {
        y->contents = (struct contents){CONTENTS_ZERO_IF_MASKED, .place = a->contents.place};
        return true;
    }
    struct flat_index index =
        flat_index_of_binary(kind, &a->contents.index, &b->contents.index, &b->type);
    if (index.kind == FLAT_NONE)
        return false;
    y->contents = (struct contents){
        .index = index,
        .place = index.kind == FLAT_PLACES ? b->contents.place : 0,
        .row_place = a->contents.row_place,
    };
    return true;
}

void contents_follow_arithmetic(struct token_fact *facts, const struct node *node,
                                struct evaluator *evaluator)
{
    struct token_fact *y = &facts[node->outputs[0]->id];
    if ((y->is_stable && follow_numbers(facts, node, evaluator, &y->contents)) ||
        node->op != &op_binary)
        return;
    enum binary_kind kind = binary_kind_of(node);
    const struct token_fact *a = token_input(facts, node, 0), *b = token_input(facts, node, 1);
    if (kind == BINARY_LESS_EQUAL && match_size(&a->type, dim_const(0)) &&
        b->contents.index.kind == FLAT_POSITIONS) {
        y->contents.kind = CONTENTS_UNIFORM; /* no position is negative */
        for (int which = MASKED; which <= KEPT; which++)
            store_one(&y->contents.numbers[which], DTYPE_BOOL);
    } else if (!follow_ordered(kind, a, b, y)) {
        follow_ordered(kind, b, a, y);
    }
}
