#include <string.h>

#include "engine/ops/operands.h"

static bool check(const struct inference *q, struct error *err UNUSED)
{
    q->out->dtype = DTYPE_I64;
    return true;
}

static bool infer(const struct inference *q, struct error *err UNUSED)
{
    const struct type *x = q->in[0];
    q->out->rank = 1;
    q->out->dims[0] = x->rank == RANK_UNKNOWN ? dim_unknown() : dim_const(x->rank);
    for (int axis = 0; axis < x->rank; axis++)
        elements_set(q->out, (size_t)axis, x->dims[axis]);
    return true;
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    memcpy(step->out->data, step->in->shape.dims, tensor_bytes(step->out));
    return true;
}

const struct op op_shape = {
    .name = "Shape",
    .min_inputs = 1,
    .max_inputs = 1,
    .traits = OP_ANY_RANK | OP_READS_NO_ELEMENTS,
    .check = check,
    .infer = infer,
    .run = run,
};
