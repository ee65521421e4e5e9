#include <string.h>

#include "engine/ops/operands.h"
#include "engine/ops/walk.h"
#include "kernels/kernels.h"

enum { Y, CONDITION, A, B }; /* the operands of the walk */

static bool check(const struct inference *q, struct error *err)
{
    if (q->in[0]->dtype != DTYPE_BOOL)
        return error_set(err, ERROR_INVALID, "the condition is %s, not bool",
                         dtype_name(q->in[0]->dtype));
    q->out->dtype = q->in[1]->dtype;
    return check_same_dtype(q->in[1], q->in[2], err);
}

static bool infer(const struct inference *q, struct error *err)
{
    if (!infer_broadcast(q, err))
        return false;
    const uint8_t *condition = q->in[0]->data;
    for (size_t i = 0; condition && i < elements_capacity(q->out); i++) {
        const struct type *chosen = q->in[condition[type_is_single(q->in[0]) ? 0 : i] ? 1 : 2];
        if (type_is_static(chosen))
            elements_set(q->out, i, type_element(chosen, type_is_single(chosen) ? 0 : i));
    }
    return true;
}

/* With `size` constant, each memcpy is one move. */
static ALWAYS_INLINE void choose(const struct step *step, struct walk_block block, size_t size)
{
    char *y = step->out->data;
    const uint8_t *condition = step->in[0].data;
    const char *a = step->in[1].data, *b = step->in[2].data;
    for (size_t row = 0; row < block.rows.size; row++) {
        for (size_t column = 0; column < block.columns.size; column++) {
            uint64_t if_set = 0, if_clear = 0;
            memcpy(&if_set, a + (size_t)walk_offset(&block, A, row, column) * size, size);
            memcpy(&if_clear, b + (size_t)walk_offset(&block, B, row, column) * size, size);
            uint64_t chosen =
                condition[walk_offset(&block, CONDITION, row, column)] ? if_set : if_clear;
            memcpy(y + (size_t)walk_offset(&block, Y, row, column) * size, &chosen, size);
        }
    }
}

static void choose_rows(const struct step *step, const struct walk_block *block)
{
    for (size_t row = 0; row < block->rows.size; row++)
        step->kernels->elementwise.choose_32(
            (float *)step->out->data + walk_offset(block, Y, row, 0),
            walk_row(step, block, CONDITION, row), walk_row(step, block, A, row),
            walk_row(step, block, B, row), block->columns.size);
}

static void choose_block(const void *context, const struct walk_block *block)
{
    const struct step *step = context;
    switch (dtype_size(step->out->dtype)) {
    case 1:
        return choose(step, *block, 1);
    case 2:
        return choose(step, *block, 2);
    case 4:
        return choose_rows(step, block);
    default:
        return choose(step, *block, 8);
    }
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    struct walk walk = walk_broadcast(step);
    walk_run(step, &walk, 3 * dtype_size(step->out->dtype) + 1, choose_block, step);
    return true;
}

const struct op op_where = {
    .name = "Where",
    .min_inputs = 3,
    .max_inputs = 3,
    .traits = OP_ELEMENTWISE,
    .check = check,
    .infer = infer,
    .run = run,
};
