/* engine/ops/qbinary.c: arithmetic on two quantised tensors. */
#include "engine/ops/operands.h"
#include "engine/ops/quantization.h"
#include "engine/ops/walk.h"
#include "kernels/kernels.h"

DEFINE_ENUM_NAMES(kind_name, "add", "sub", "mul", "prelu", "squared_sub")

enum { Y, A, B }; /* the operands of the walk */

static bool check(const struct inference *q, struct error *err)
{
    const struct qbinary_attrs *attrs = q->attrs;
    if (attrs->kind > QBINARY_MUL && attrs->output.rounding != ROUNDING_TFLITE)
        return error_set(err, ERROR_UNSUPPORTED, "%s with ONNX's rounding", kind_name(attrs->kind));
    return quantized_check(q, 2, attrs->output.to, err);
}

struct job {
    const struct step *step;
    struct qbinary how;
};

static struct byte_operand operand_of(const struct step *step, const struct walk_block *block,
                                      int operand, struct quantization parameters)
{
    const struct tensor *x = &step->in[operand - A];
    return (struct byte_operand){
        .at = (const uint8_t *)x->data + block->offsets[operand],
        .row_stride = (size_t)block->rows.strides[operand],
        .is_splat = block->columns.strides[operand] == 0,
        .coding = quantized_coding(x->dtype, parameters),
    };
}

static void map_block(const void *context, const struct walk_block *block)
{
    const struct job *job = context;
    const struct step *step = job->step;
    const struct qbinary_attrs *attrs = step->attrs;
    step->kernels->bytewise.binary(
        (uint8_t *)step->out->data + block->offsets[Y], operand_of(step, block, A, attrs->a),
        operand_of(step, block, B, attrs->b), block->rows.size, block->columns.size, &job->how);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    struct walk walk = walk_broadcast(step);
    walk_run(step, &walk, 12, map_block, &(struct job){step, qbinary_of(step->attrs)});
    return true;
}

const struct op op_qbinary = {
    .name = "QBinary",
    .min_inputs = 2,
    .max_inputs = 2,
    .traits = OP_ELEMENTWISE,
    .in_place_inputs = INPUT_BIT(0) | INPUT_BIT(1),
    ATTRS(struct qbinary_attrs, ATTR_ENUM(struct qbinary_attrs, kind, kind_name),
          QUANTIZATION_ATTRS("a", struct qbinary_attrs, a),
          QUANTIZATION_ATTRS("b", struct qbinary_attrs, b),
          QUANTIZED_OUTPUT_ATTRS(struct qbinary_attrs)),
    .check = check,
    .infer = infer_broadcast,
    .run = run,
};
