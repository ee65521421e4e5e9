/* engine/ops/qlstm.c: the steps of TFLite's integer LSTM, with bytes for h and 16 bits for c. */
#include <string.h>

#include "engine/ops/operands.h"
#include "kernels/fixed_point.h"

enum { INPUT_GATE, FORGET_GATE, CONTENT, OUTPUT_GATE, GATES };
enum { LOGISTIC, CONTENT_TANH, CELL_TANH, CURVES, CURVE_ENTRIES = 1 << 16 };
enum {
    MAX_SIZE = 1 << 15,      /* so that a sum fits 32 bits, and a step takes a bounded time */
    TASK_PRODUCTS = 4000000, /* a few milliseconds, so that a run can be stopped */
    UNIT_COST = 200,         /* of the work on one unit after its products, in products */
};

static bool check(const struct inference *q, struct error *err)
{
    static const enum dtype dtypes[] = {DTYPE_I32, DTYPE_I8, DTYPE_I32,
                                        DTYPE_I16, DTYPE_I8, DTYPE_I16};
    for (size_t i = 0; i < q->n_in; i++)
        if (q->in[i] && q->in[i]->dtype != dtypes[i])
            return refuse_dtype(q->in[i]->dtype, err);
    for (size_t i = 0; i < q->n_out; i++)
        q->out[i].dtype = i == 2 ? DTYPE_I16 : DTYPE_I8;
    return true;
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct qlstm_attrs *attrs = q->attrs;
    const struct type *const *in = q->in, *x = in[QLSTM_SUMS], *weights = in[QLSTM_WEIGHTS];
    if (x->rank != 3 || weights->rank != 2 || weights->dims[1].size > MAX_SIZE)
        return error_set(err, ERROR_INVALID,
                         "%s and %s are not sequences and a matrix of up to %d columns",
                         type_text(x).text, type_text(weights).text, MAX_SIZE);
    struct dim size = weights->dims[1], width = dim_mul(size, dim_const(GATES));
    struct type sums = {DTYPE_I32, 3, .dims = {x->dims[0], x->dims[1], width}};
    struct type matrix = {DTYPE_I8, 2, .dims = {width, size}};
    struct type factors = {DTYPE_I32, 2, .dims = {dim_const(2 * GATES + 1), dim_const(2)}};
    struct type curves = {DTYPE_I16, 2, .dims = {dim_const(CURVES), dim_const(CURVE_ENTRIES)}};
    struct type state = {DTYPE_I8, 3, .dims = {x->dims[0], x->dims[1], size}};
    for (size_t i = 0; i < q->n_out; i++) {
        type_copy_dims(&q->out[i], &state);
        state.dims[attrs->batch_first] = dim_const(1);
    }
    return check_shape(weights, "the recurrent weights", &matrix, err) &&
           check_shape(x, "the gates' inputs", &sums, err) &&
           check_shape(in[QLSTM_FACTORS], "the factors", &factors, err) &&
           check_shape(in[QLSTM_CURVES], "the curves", &curves, err) &&
           check_shape(in[QLSTM_H], "the first hidden state", &state, err) &&
           check_shape(in[QLSTM_C], "the first cell state", &state, err);
}

struct job {
    const struct step *step;
    size_t steps, sequences, size;
    size_t first_step, end_step; /* of the tasks at hand */
};

/* A block of fixed length is what the compiler turns into vector instructions. */
static int32_t dot(const int8_t *weights, const int16_t *h, size_t n)
{
    enum { BLOCK = 16 };
    int32_t sum = 0;
    for (; n >= BLOCK; n -= BLOCK, weights += BLOCK, h += BLOCK)
        for (size_t k = 0; k < BLOCK; k++)
            sum += weights[k] * h[k];
    for (size_t k = 0; k < n; k++)
        sum += weights[k] * h[k];
    return sum;
}

static int32_t look_up(const struct step *step, int curve, int16_t x)
{
    return ((const int16_t *)step->in[QLSTM_CURVES].data)[curve * CURVE_ENTRIES + (uint16_t)x];
}

static void advance(const struct job *job, const int32_t *sums, int8_t *h, int16_t *c,
                    int16_t *centred)
{
    const struct step *step = job->step;
    const struct qlstm_attrs *attrs = step->attrs;
    const struct fixed_point *factors = step->in[QLSTM_FACTORS].data;
    const int8_t *weights = step->in[QLSTM_WEIGHTS].data;
    size_t size = job->size;
    for (size_t i = 0; i < size; i++)
        centred[i] = (int16_t)(h[i] - attrs->h_zero);

    for (size_t i = 0; i < size; i++) {
        int32_t gates[GATES];
        for (size_t g = 0, row = i; g < GATES; g++, row += size) {
            int64_t from_x = saturate_i16(fixed_point_scale(sums[row], factors[g]));
            int32_t from_h =
                fixed_point_scale(dot(weights + row * size, centred, size), factors[GATES + g]);
            gates[g] = look_up(step, g == CONTENT ? CONTENT_TANH : LOGISTIC,
                               saturate_i16(from_x + from_h));
        }
        int32_t admitted =
            attrs->couples_forget ? INT16_MAX - gates[FORGET_GATE] : gates[INPUT_GATE];
        c[i] = saturate_i16(
            shift_right_rounding(gates[FORGET_GATE] * c[i], 15) +
            shift_right_rounding(admitted * gates[CONTENT], 15 + (int)attrs->cell_whole_bits));
        if (attrs->cell_clip)
            c[i] = (int16_t)MIN(MAX(c[i], -attrs->cell_clip), attrs->cell_clip);
        int64_t output =
            attrs->y_zero + fixed_point_scale(gates[OUTPUT_GATE] * look_up(step, CELL_TANH, c[i]),
                                              factors[2 * GATES]);
        h[i] = (int8_t)MIN(MAX(output, INT8_MIN), INT8_MAX);
    }
}

static void run_sequence(const void *context, size_t sequence, void *scratch)
{
    const struct job *job = context;
    const struct step *step = job->step;
    bool batch_first = ((const struct qlstm_attrs *)step->attrs)->batch_first;
    int8_t *h = (int8_t *)step->out[1].data + sequence * job->size;
    int16_t *c = (int16_t *)step->out[2].data + sequence * job->size;
    for (size_t time = job->first_step; time < job->end_step; time++) {
        size_t row = batch_first ? sequence * job->steps + time : time * job->sequences + sequence;
        advance(job, (const int32_t *)step->in[QLSTM_SUMS].data + row * GATES * job->size, h, c,
                scratch);
        memcpy((int8_t *)step->out->data + row * job->size, h, job->size);
    }
}

static void start_state(const struct tensor *state, const struct tensor *given, int fill)
{
    if (given->dtype == DTYPE_NONE)
        memset(state->data, fill, tensor_bytes(state));
    else
        memcpy(state->data, given->data, tensor_bytes(state));
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct qlstm_attrs *attrs = step->attrs;
    const int64_t *dims = step->out->shape.dims;
    struct job job = {.step = step,
                      .steps = (size_t)dims[attrs->batch_first],
                      .sequences = (size_t)dims[!attrs->batch_first],
                      .size = (size_t)dims[2]};
    start_state(&step->out[1], &step->in[QLSTM_H], (int)attrs->h_zero);
    start_state(&step->out[2], &step->in[QLSTM_C], 0);
    size_t stretch = ceil_div(TASK_PRODUCTS, job.size * (GATES * job.size + UNIT_COST));
    for (; job.first_step < job.steps; job.first_step = job.end_step) {
        job.end_step = MIN(job.first_step + stretch, job.steps);
        step_parallel(step, job.sequences, run_sequence, &job);
    }
    return true;
}

static double operations(const struct step *step)
{
    return 2.0 * (double)shape_count(&step->in[QLSTM_SUMS].shape) *
           (double)step->out->shape.dims[2];
}

static int row_axis(const struct node *node, const int *input_axes)
{
    int axis = !((const struct qlstm_attrs *)node->attrs)->batch_first;
    for (size_t i = 0; i < node->n_inputs; i++) {
        bool has_rows = i == QLSTM_SUMS || i >= QLSTM_H;
        if (node->inputs[i] && input_axes[i] != (has_rows ? axis : ROWS_ABSENT))
            return ROWS_MIXED;
    }
    return axis;
}

const struct op op_qlstm = {
    .name = "QLstm",
    .min_inputs = QLSTM_H,
    .max_inputs = QLSTM_C + 1,
    .max_outputs = 3,
    ATTRS(struct qlstm_attrs, ATTR_I64(struct qlstm_attrs, h_zero),
          ATTR_I64(struct qlstm_attrs, y_zero), ATTR_I64(struct qlstm_attrs, cell_whole_bits),
          ATTR_I64(struct qlstm_attrs, cell_clip), ATTR_BOOL(struct qlstm_attrs, batch_first),
          ATTR_BOOL(struct qlstm_attrs, couples_forget)),
    .check = check,
    .infer = infer,
    .run = run,
    .operations = operations,
    .row_axis = row_axis,
};
