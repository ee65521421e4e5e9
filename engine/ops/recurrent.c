/* engine/ops/recurrent.c: the part of an LSTM, GRU or plain RNN that must go step by step. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "engine/ops/conv/tiling.h"
#include "engine/ops/operands.h"

enum {
    BLOCK_SEQUENCES = 12,     /* share one pass over the weights */
    TASK_PRODUCTS = 20000000, /* some milliseconds, so that a run can be stopped */
    LEAST_STEP_PRODUCTS = 4000,
};

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CONTENT };
enum { GRU_UPDATE, GRU_RESET, GRU_CONTENT };
enum { FOR_GATES, FOR_CONTENT, FOR_OUTPUT };

static size_t gate_count(const struct recurrent_attrs *attrs)
{
    return attrs->cell == CELL_LSTM ? 4 : attrs->cell == CELL_GRU ? 3 : 1;
}

static bool check(const struct inference *q, struct error *err)
{
    const struct recurrent_attrs *attrs = q->attrs;
    for (size_t i = 0; i < q->n_in; i++)
        if (q->in[i] && q->in[i]->dtype != (i == RECURRENT_LENGTHS ? DTYPE_I32 : DTYPE_F32))
            return refuse_dtype(q->in[i]->dtype, err);
    if (attrs->cell != CELL_LSTM &&
        (q->n_out > 2 || q->in[RECURRENT_C] || q->in[RECURRENT_PEEPHOLES]))
        return error_set(err, ERROR_INVALID, "only an LSTM has a cell state");
    return true;
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct recurrent_attrs *attrs = q->attrs;
    const struct type *const *in = q->in, *x = in[RECURRENT_X], *weights = in[RECURRENT_WEIGHTS];
    if (x->rank != 3 || weights->rank != 2)
        return error_set(err, ERROR_INVALID, "%s and %s are not sequences and a matrix",
                         type_text(x).text, type_text(weights).text);
    struct dim size = weights->dims[1], count = x->dims[!attrs->batch_first];
    struct dim width = dim_mul(size, dim_const((int64_t)gate_count(attrs)));
    if (dim_is(size, 0))
        return error_set(err, ERROR_INVALID, "the state has size 0");

    struct type shares = {DTYPE_F32, 3, .dims = {x->dims[0], x->dims[1], width}};
    struct type matrix = {DTYPE_F32, 2, .dims = {width, size}};
    struct type lengths = {DTYPE_I32, 1, .dims = {count}}, bias = {DTYPE_F32, 1, .dims = {size}};
    struct type peepholes = {DTYPE_F32, 1, .dims = {dim_mul(size, dim_const(3))}};
    struct type y = {DTYPE_F32, 3, .dims = {x->dims[0], x->dims[1], size}}, state = y;
    state.dims[attrs->batch_first] = dim_const(1);
    for (size_t i = 0; i < q->n_out; i++)
        q->out[i] = i ? state : y;
    return check_shape(weights, "the recurrent weights", &matrix, err) &&
           check_shape(x, "the gates' inputs", &shares, err) &&
           check_shape(in[RECURRENT_LENGTHS], "the lengths", &lengths, err) &&
           check_shape(in[RECURRENT_H], "the first hidden state", &state, err) &&
           check_shape(in[RECURRENT_C], "the first cell state", &state, err) &&
           check_shape(in[RECURRENT_PEEPHOLES], "the peepholes", &peepholes, err) &&
           check_shape(in[RECURRENT_RESET_BIAS], "the bias", &bias, err);
}

/* Each gate is a group, so that no panel spans two. */
static struct conv_filter filter_of(const struct tensor *weights, const void *attrs)
{
    return (struct conv_filter){
        .filters = (size_t)weights->shape.dims[0],
        .height = 1,
        .width = 1,
        .depth = (size_t)weights->shape.dims[1],
        .groups = gate_count(attrs),
        .weights = *weights,
    };
}

static size_t packed_bytes(const struct conv_filter *filter, const struct kernels *kernels)
{
    struct panels panels = panels_of(filter, kernels);
    return round_up(panels_columns(&panels) * filter->depth * sizeof(float), MEM_ALIGNMENT);
}

static void pack(const struct conv_filter *filter, const struct kernels *kernels, void *packed)
{
    panels_pack_f32(filter, kernels, memset(packed, 0, packed_bytes(filter, kernels)));
}

static bool prepare(const struct node *node, const struct kernels *kernels, struct prepared *out,
                    struct error *err)
{
    /* Beside an input of unknown rank, `infer` has not checked the weights yet. */
    if (!node->inputs[RECURRENT_WEIGHTS]->is_constant ||
        node->outputs[0]->type.rank == RANK_UNKNOWN)
        return true;
    struct tensor weights = value_tensor(node->inputs[RECURRENT_WEIGHTS]);
    struct conv_filter filter = filter_of(&weights, node->attrs);
    size_t size_bytes = packed_bytes(&filter, kernels);
    if (size_bytes > out->max_bytes)
        return true;
    *out = (struct prepared){mem_aligned(size_bytes), size_bytes,
                             .packed_inputs = INPUT_BIT(RECURRENT_WEIGHTS)};
    if (!out->data)
        return error_no_memory(err);
    pack(&filter, kernels, out->data);
    return true;
}

struct job {
    const struct step *step;
    const struct recurrent_attrs *attrs;
    size_t steps, sequences, size, width; /* T, N, H and G * H */
    struct panels panels;
    const float *packed;
    float *h, *c, *spare, *gates; /* a row for each sequence */
    int32_t *lengths;
    size_t first_step, end_step; /* of the tasks at hand */
};

static struct job job_of(const struct step *step)
{
    const struct recurrent_attrs *attrs = step->attrs;
    const struct shape *y = &step->out->shape;
    return (struct job){
        .step = step,
        .attrs = attrs,
        .steps = (size_t)y->dims[attrs->batch_first],
        .sequences = (size_t)y->dims[!attrs->batch_first],
        .size = (size_t)y->dims[2],
        .width = (size_t)y->dims[2] * gate_count(attrs),
    };
}

static size_t state_bytes(const struct job *job)
{
    size_t each = (3 * job->size + job->width) * sizeof(float) + sizeof(int32_t);
    return round_up(job->sequences * each, MEM_ALIGNMENT);
}

static size_t workspace_bytes(const struct step *step)
{
    struct job job = job_of(step);
    struct conv_filter filter = filter_of(&step->in[RECURRENT_WEIGHTS], step->attrs);
    return state_bytes(&job) + (step->prepared ? 0 : packed_bytes(&filter, step->kernels));
}

/* The row of x and y that holds that time of a sequence. */
static size_t row_at(const struct job *job, size_t sequence, size_t time)
{
    return job->attrs->batch_first ? sequence * job->steps + time
                                   : time * job->sequences + sequence;
}

static void combine(const struct job *job, float *y, const float *a, enum binary_kind kind,
                    const float *b)
{
    job->step->kernels->elementwise.binary_f32(
        y, (struct binary_operand){.at = a}, (struct binary_operand){.at = b}, 1, job->size, kind);
}

static void complement(const struct job *job, float *y, const float *x)
{
    static const float one = 1;
    job->step->kernels->elementwise.binary_f32(y, (struct binary_operand){&one, 0, true},
                                               (struct binary_operand){.at = x}, 1, job->size,
                                               BINARY_SUB);
}

static void clip(const struct job *job, float *x, size_t n, float bound)
{
    if (bound > 0)
        job->step->kernels->elementwise.unary_f32(x, x, n,
                                                  &(struct unary){UNARY_CLAMP, -bound, bound});
}

static void activate(const struct job *job, float *sums, size_t n_gates, int function)
{
    size_t n = n_gates * job->size;
    clip(job, sums, n, job->attrs->gate_clip);
    job->step->kernels->elementwise.unary_f32(sums, sums, n, &job->attrs->activations[function]);
}

/* The sequences of a block that have not ended. Their gates lie together. */
struct active {
    size_t count;
    float *gates;
    const float *x[BLOCK_SEQUENCES];
    float *h[BLOCK_SEQUENCES], *c[BLOCK_SEQUENCES], *spare[BLOCK_SEQUENCES], *y[BLOCK_SEQUENCES];
};

/* Adds states * weights to gates [first, end). */
static void multiply(const struct job *job, const struct active *active, float *const *states,
                     size_t first, size_t end)
{
    const struct gemm_kernels *kernels = &job->step->kernels->gemm;
    for (size_t p = first * job->panels.per_group; p < end * job->panels.per_group; p++) {
        struct panel panel = panel_at(&job->panels, p);
        kernels->f32(&(struct gemm_f32){
            .m = active->count,
            .n = panel.filters,
            .taps = 1,
            .depth = job->size,
            .rows = (const float *const *)states,
            .panel = job->packed + panel.first_column * job->size,
            .addend = active->gates + panel.first_filter,
            .c = active->gates + panel.first_filter,
            .addend_stride = job->width,
            .c_stride = job->width,
            .lowest = -INFINITY,
            .highest = INFINITY,
        });
    }
}

static void peep(const struct job *job, float *gates, size_t gate, const float *c, float *spare)
{
    const float *peepholes = job->step->in[RECURRENT_PEEPHOLES].data;
    float *sums = gates + gate * job->size;
    combine(job, spare, peepholes + gate * job->size, BINARY_MUL, c);
    combine(job, sums, sums, BINARY_ADD, spare);
    activate(job, sums, 1, FOR_GATES);
}

static void advance_lstm(const struct job *job, const struct active *active)
{
    const struct recurrent_attrs *attrs = job->attrs;
    bool peeps = job->step->in[RECURRENT_PEEPHOLES].dtype != DTYPE_NONE;
    size_t size = job->size;
    multiply(job, active, active->h, 0, 4);
    for (size_t i = 0; i < active->count; i++) {
        float *gates = active->gates + i * job->width, *c = active->c[i], *h = active->h[i];
        float *input = gates + LSTM_INPUT * size, *forget = gates + LSTM_FORGET * size;
        float *content = gates + LSTM_CONTENT * size;
        if (peeps) {
            peep(job, gates, LSTM_INPUT, c, active->spare[i]);
            peep(job, gates, LSTM_FORGET, c, active->spare[i]);
        } else {
            activate(job, gates, 3, FOR_GATES);
        }
        if (attrs->couples_forget)
            complement(job, forget, input);
        activate(job, content, 1, FOR_CONTENT);
        combine(job, content, content, BINARY_MUL, input);
        combine(job, c, c, BINARY_MUL, forget);
        combine(job, c, c, BINARY_ADD, content);
        clip(job, c, size, attrs->cell_clip);
        if (peeps)
            peep(job, gates, LSTM_OUTPUT, c, active->spare[i]);
        job->step->kernels->elementwise.unary_f32(h, c, size, &attrs->activations[FOR_OUTPUT]);
        combine(job, h, h, BINARY_MUL, gates + LSTM_OUTPUT * size);
    }
}

static void advance_gru(const struct job *job, const struct active *active)
{
    const float *bias = job->step->in[RECURRENT_RESET_BIAS].data;
    bool resets_product = job->attrs->resets_product;
    size_t size = job->size;
    multiply(job, active, active->h, GRU_UPDATE, GRU_CONTENT);
    for (size_t i = 0; i < active->count; i++) {
        float *gates = active->gates + i * job->width, *content = gates + GRU_CONTENT * size;
        activate(job, gates, 2, FOR_GATES);
        if (!resets_product)
            combine(job, active->spare[i], active->h[i], BINARY_MUL, gates + GRU_RESET * size);
        else if (bias)
            memcpy(content, bias, size * sizeof(float));
        else
            memset(content, 0, size * sizeof(float));
    }
    multiply(job, active, resets_product ? active->h : active->spare, GRU_CONTENT, GRU_CONTENT + 1);
    for (size_t i = 0; i < active->count; i++) {
        float *gates = active->gates + i * job->width, *content = gates + GRU_CONTENT * size;
        float *update = gates + GRU_UPDATE * size, *h = active->h[i];
        if (resets_product) {
            combine(job, content, content, BINARY_MUL, gates + GRU_RESET * size);
            combine(job, content, content, BINARY_ADD, active->x[i] + GRU_CONTENT * size);
        }
        activate(job, content, 1, FOR_CONTENT);
        combine(job, h, h, BINARY_MUL, update);
        complement(job, update, update);
        combine(job, content, content, BINARY_MUL, update);
        combine(job, h, h, BINARY_ADD, content);
    }
}

static void advance_plain(const struct job *job, const struct active *active)
{
    multiply(job, active, active->h, 0, 1);
    activate(job, active->gates, active->count, FOR_GATES);
    for (size_t i = 0; i < active->count; i++)
        memcpy(active->h[i], active->gates + i * job->size, job->size * sizeof(float));
}

/* Finds who takes this step, and starts their gates. The others get their zeros. */
static void begin_step(const struct job *job, size_t first, size_t step, struct active *active)
{
    const float *x = job->step->in[RECURRENT_X].data;
    float *y = job->step->out->data;
    active->count = 0;
    active->gates = job->gates + first * job->width;
    for (size_t n = first; n < MIN(first + BLOCK_SEQUENCES, job->sequences); n++) {
        size_t length = job->lengths ? (size_t)job->lengths[n] : job->steps;
        if (step >= length) {
            memset(y + row_at(job, n, step) * job->size, 0, job->size * sizeof(float));
            continue;
        }
        size_t i = active->count++;
        size_t row = row_at(job, n, job->attrs->reverse ? length - 1 - step : step);
        active->x[i] = x + row * job->width;
        active->y[i] = y + row * job->size;
        active->h[i] = job->h + n * job->size;
        active->c[i] = job->c + n * job->size;
        active->spare[i] = job->spare + n * job->size;
        memcpy(active->gates + i * job->width, active->x[i], job->width * sizeof(float));
    }
}

static void round_states(const struct job *job, const struct active *active)
{
    const struct hybrid_kernels *kernels = &job->step->kernels->hybrid;
    bool asymmetric = job->attrs->state_rounding == STATE_ASYMMETRIC;
    for (size_t i = 0; i < active->count; i++)
        kernels->round(active->h[i], active->h[i], job->size,
                       kernels->measure(active->h[i], job->size, asymmetric));
}

static void run_block(const void *context, size_t block, void *scratch UNUSED)
{
    static void (*const advance[])(const struct job *, const struct active *) = {
        [CELL_PLAIN] = advance_plain, [CELL_GRU] = advance_gru, [CELL_LSTM] = advance_lstm};
    const struct job *job = context;
    for (size_t step = job->first_step; step < job->end_step; step++) {
        struct active active;
        begin_step(job, block * BLOCK_SEQUENCES, step, &active);
        if (job->attrs->state_rounding != STATE_EXACT)
            round_states(job, &active);
        if (active.count)
            advance[job->attrs->cell](job, &active);
        for (size_t i = 0; i < active.count; i++)
            memcpy(active.y[i], active.h[i], job->size * sizeof(float));
    }
}

static bool copy_lengths(struct job *job, int32_t *copy, struct error *err)
{
    const struct tensor *given = &job->step->in[RECURRENT_LENGTHS];
    if (given->dtype == DTYPE_NONE)
        return true;
    job->lengths = memcpy(copy, given->data, job->sequences * sizeof *copy);
    for (size_t n = 0; n < job->sequences; n++)
        if (copy[n] < 0 || (size_t)copy[n] > job->steps)
            return error_set(err, ERROR_INVALID,
                             "sequence %zu has length %" PRId32 ", but there are %zu steps", n,
                             copy[n], job->steps);
    return true;
}

static void start_state(const struct job *job, float *state, const float *given)
{
    size_t row_bytes = job->size * sizeof(float);
    for (size_t n = 0; n < job->sequences; n++, state += job->size) {
        if (given && (job->lengths ? job->lengths[n] > 0 : job->steps > 0))
            memcpy(state, given + n * job->size, row_bytes);
        else
            memset(state, 0, row_bytes);
    }
}

static bool run(const struct step *step, struct error *err)
{
    struct job job = job_of(step);
    size_t count = job.sequences * job.size;
    job.h = step->workspace;
    job.c = job.h + count;
    job.spare = job.c + count;
    job.gates = job.spare + count;
    if (!copy_lengths(&job, (void *)(job.gates + job.sequences * job.width), err))
        return false;
    start_state(&job, job.h, step->in[RECURRENT_H].data);
    start_state(&job, job.c, step->in[RECURRENT_C].data);

    struct conv_filter filter = filter_of(&step->in[RECURRENT_WEIGHTS], step->attrs);
    void *packed_now = (char *)step->workspace + state_bytes(&job);
    if (!step->prepared)
        pack(&filter, step->kernels, packed_now);
    job.packed = step->prepared ? step->prepared : packed_now;
    job.panels = panels_of(&filter, step->kernels);

    size_t products = MIN(job.sequences, BLOCK_SEQUENCES) * job.width * job.size;
    size_t stretch = ceil_div(TASK_PRODUCTS, MAX(products, LEAST_STEP_PRODUCTS));
    for (; job.first_step < job.steps; job.first_step = job.end_step) {
        job.end_step = MIN(job.first_step + stretch, job.steps);
        step_parallel(step, ceil_div(job.sequences, BLOCK_SEQUENCES), run_block, &job);
    }
    for (size_t i = 1; i < step->n_out; i++)
        memcpy(step->out[i].data, i == 1 ? job.h : job.c, count * sizeof(float));
    return true;
}

static double operations(const struct step *step)
{
    return 2.0 * (double)shape_count(&step->in->shape) * (double)step->out->shape.dims[2];
}

static int row_axis(const struct node *node, const int *input_axes)
{
    int axis = !((const struct recurrent_attrs *)node->attrs)->batch_first;
    for (size_t i = 0; i < node->n_inputs; i++) {
        bool is_state = i == RECURRENT_X || i == RECURRENT_H || i == RECURRENT_C;
        int wanted = is_state ? axis : i == RECURRENT_LENGTHS ? 0 : ROWS_ABSENT;
        if (node->inputs[i] && input_axes[i] != wanted)
            return ROWS_MIXED;
    }
    return axis;
}

DEFINE_ENUM_NAMES(cell_name, "plain", "gru", "lstm")
DEFINE_ENUM_NAMES(state_rounding_name, "exact", "symmetric", "asymmetric")

#define ACTIVATION_ATTRS(label, index)                                                            \
    ATTR_NAMED(label, ATTR_KIND_ENUM, struct recurrent_attrs, activations[index].kind,            \
               unary_kind_name),                                                                  \
        ATTR_NAMED(label "_alpha", ATTR_KIND_F32, struct recurrent_attrs,                         \
                   activations[index].alpha, NULL),                                               \
        ATTR_NAMED(label "_beta", ATTR_KIND_F32, struct recurrent_attrs, activations[index].beta, \
                   NULL)

const struct op op_recurrent = {
    .name = "Recurrent",
    .min_inputs = 2,
    .max_inputs = 7,
    .max_outputs = 3,
    ATTRS(struct recurrent_attrs, ATTR_ENUM(struct recurrent_attrs, cell, cell_name),
          ATTR_ENUM(struct recurrent_attrs, state_rounding, state_rounding_name),
          ACTIVATION_ATTRS("gates", FOR_GATES), ACTIVATION_ATTRS("content", FOR_CONTENT),
          ACTIVATION_ATTRS("output", FOR_OUTPUT), ATTR_F32(struct recurrent_attrs, gate_clip),
          ATTR_F32(struct recurrent_attrs, cell_clip),
          ATTR_BOOL(struct recurrent_attrs, batch_first),
          ATTR_BOOL(struct recurrent_attrs, reverse),
          ATTR_BOOL(struct recurrent_attrs, couples_forget),
          ATTR_BOOL(struct recurrent_attrs, resets_product)),
    .check = check,
    .infer = infer,
    .run = run,
    .workspace_bytes = workspace_bytes,
    .operations = operations,
    .prepare = prepare,
    .row_axis = row_axis,
};
