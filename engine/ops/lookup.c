/* engine/ops/lookup.c: any function of one byte, as a table. */
#include "engine/ops/quantization.h"
#include "kernels/kernels.h"

static bool check(const struct inference *q, struct error *err)
{
    return quantized_check(q, 2, q->in[1]->dtype, err);
}

static bool infer(const struct inference *q, struct error *err)
{
    type_copy_dims(q->out, q->in[0]);
    return check_byte_table(q->in[1], err);
}

static void look_up_range(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct step *step = context;
    step->kernels->bytewise.look_up((uint8_t *)step->out->data + begin,
                                    (const uint8_t *)step->in[0].data + begin, end - begin,
                                    step->in[1].data);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    step_parallel_ranges(step, shape_count(&step->out[0].shape), 8, look_up_range, step);
    return true;
}

const struct op op_lookup = {
    .name = "Lookup",
    .min_inputs = 2,
    .max_inputs = 2,
    .traits = OP_ELEMENTWISE,
    .parameter_inputs = INPUT_BIT(1),
    .in_place_inputs = INPUT_BIT(0),
    .check = check,
    .infer = infer,
    .run = run,
};
