#include <string.h>

#include "engine/ops/addressing.h"

static bool infer(const struct inference *q, struct error *err)
{
    return addressing_infer(q->attrs, q->in[0], q->in[1], q->out, err);
}

struct picking {
    struct addresser *addresser;
    char *y;
    size_t slice_bytes;
};

/* With `bytes` constant, each memcpy is one move. */
static ALWAYS_INLINE void read_slices(char *y, const char *x, const size_t *places, size_t count,
                                      size_t bytes)
{
    for (size_t i = 0; i < count; i++)
        memcpy(y + i * bytes, x + places[i] * bytes, bytes);
}

static void pick_range(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct picking *picking = context;
    const char *x = picking->addresser->x->data;
    size_t bytes = picking->slice_bytes, places[ADDRESS_CHUNK];
    for (; begin < end; begin += ADDRESS_CHUNK) {
        size_t count = MIN(end - begin, ADDRESS_CHUNK);
        char *y = picking->y + begin * bytes;
        if (!addresser_locate(picking->addresser, begin, count, places))
            return;
        if (bytes == 1)
            read_slices(y, x, places, count, 1);
        else if (bytes == 4)
            read_slices(y, x, places, count, 4);
        else if (bytes == 8)
            read_slices(y, x, places, count, 8);
        else
            read_slices(y, x, places, count, bytes);
    }
}

static bool run(const struct step *step, struct error *err)
{
    struct addresser addresser;
    addresser_init(&addresser, step->attrs, step);
    struct picking picking = {&addresser, step->out->data,
                              addresser.slice_length * dtype_size(step->out->dtype)};
    step_parallel_ranges(step, addresser.n_slices, 2 * picking.slice_bytes + sizeof(int64_t),
                         pick_range, &picking);
    return addresser_succeeded(&addresser, err);
}

static int row_axis(const struct node *node, const int *input_axes)
{
    return addressing_row_axis(node->attrs, node, input_axes);
}

const struct op op_pick = {
    .name = "Pick",
    .min_inputs = 2,
    .max_inputs = 2,
    .traits = OP_MOVES_ELEMENTS,
    .parameter_inputs = INPUT_BIT(1),
    ATTRS(struct addressing, ADDRESSING_ATTRS(struct addressing, tuples, axis, batch_axes)),
    .check = check_indices_input,
    .infer = infer,
    .run = run,
    .row_axis = row_axis,
};
