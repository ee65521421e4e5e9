/* engine/routine_run.c: runs a routine's stages, and keeps the tensors that pass between them. */
#include <string.h>

#include "base/mem.h"
#include "engine/cpu/worker.h"
#include "engine/ops/ops.h"
#include "engine/routine.h"

/* NOLINTBEGIN(misc-no-recursion): subgraphs nest, to a depth that the importers bound */

/* Elements that are charged to the worker's budget. */
struct store {
    size_t references, size_bytes;
    _Alignas(MEM_ALIGNMENT) char elements[];
};

/* A tensor, and a reference to its store unless it is a constant or the caller's. */
struct held {
    struct tensor tensor;
    struct store *store;
};

struct context {
    struct worker *worker;
    size_t max_tensor_bytes;
    struct error *err;
};

static bool held_init(struct held *held, const struct tensor *type, size_t size_bytes,
                      const struct context *context)
{
    struct budget *budget = context->worker->arena.budget;
    if (!budget_charge(budget, size_bytes, context->err))
        return false;
    struct store *store = mem_aligned(sizeof *store + size_bytes);
    if (!store) {
        budget_refund(budget, size_bytes);
        return error_no_memory(context->err);
    }
    *store = (struct store){1, size_bytes};
    *held = (struct held){{type->dtype, type->shape, store->elements}, store};
    return true;
}

static struct held held_share(const struct held *held)
{
    if (held->store)
        held->store->references++;
    return *held;
}

static void held_release(struct held *held, const struct context *context)
{
    struct store *store = MOVE(held->store);
    if (store && --store->references == 0) {
        budget_refund(context->worker->arena.budget, store->size_bytes);
        mem_free(store);
    }
}

static void release_all(struct held *held, size_t count, const struct context *context)
{
    for (size_t i = 0; i < count; i++)
        held_release(&held[i], context);
}

/* Each of these borrows its inputs and fills its outputs. The caller releases those even if it
 * fails. */
static bool call_routine(const struct routine *routine, const struct held *in, struct held *out,
                         const struct context *context);

static bool call_model(struct model *model, const struct held *in, struct held *out,
                       const struct context *context)
{
    size_t n_in = model->info.n_inputs, n_out = model->info.n_outputs;
    AUTO_FREE struct tensor *inputs = mem_new(n_in, sizeof *inputs);
    AUTO_FREE void **outputs = mem_new(n_out, sizeof *outputs);
    if (!inputs || !outputs)
        return error_no_memory(context->err);
    for (size_t i = 0; i < n_in; i++)
        inputs[i] = in[i].tensor;
    OWNED(binding) *binding = model_bind_for(model, inputs, context->worker, context->err);
    if (!binding)
        return false;
    if (model->routine)
        return call_routine(model->routine, in, out, context);

    for (size_t i = 0; i < n_out; i++) {
        const struct tensor *type = &binding_info(binding)->outputs[i];
        if (!held_init(&out[i], type, tensor_bytes(type), context))
            return false;
        outputs[i] = out[i].tensor.data;
    }
    struct run run = {.inputs = inputs, .outputs = outputs, .stop = context->worker->stop};
    return binding_run(binding, context->worker, &run, context->err);
}

static bool check_single(const struct held *held, const char *what, struct error *err)
{
    return shape_count(&held->tensor.shape) == 1 ||
           error_set(err, ERROR_INVALID, "%s has the shape %s, not one element", what,
                     shape_text(&held->tensor.shape).text);
}

static bool read_condition(const struct held *held, bool *truth, struct error *err)
{
    if (!check_single(held, "the condition", err))
        return false;
    *truth = *(const uint8_t *)held->tensor.data != 0;
    return true;
}

static bool call_if(const struct routine_stage *stage, const struct held *in, struct held *out,
                    const struct context *context)
{
    bool truth;
    return read_condition(&in[0], &truth, context->err) &&
           call_model(stage->models[!truth], in + 1, out, context);
}

/* Adds one iteration's value to its history, whose store doubles as it fills. */
static bool append(struct held *history, const struct tensor *step, const struct context *context)
{
    struct tensor grown = {step->dtype, {step->shape.rank + 1, {1}}, NULL};
    if (grown.shape.rank > MAX_RANK)
        return error_set(context->err, ERROR_UNSUPPORTED, "a scanned output has too many axes");
    memcpy(grown.shape.dims + 1, step->shape.dims, (size_t)step->shape.rank * sizeof(int64_t));
    size_t used = history->store ? tensor_bytes(&history->tensor) : 0, size = tensor_bytes(step);
    grown.shape.dims[0] = history->store ? history->tensor.shape.dims[0] : 0;
    if (history->store && !shape_equal(&grown.shape, &history->tensor.shape))
        return error_set(context->err, ERROR_INVALID, "a scanned output changed its shape to %s",
                         shape_text(&step->shape).text);
    grown.shape.dims[0]++;
    if (used + size > context->max_tensor_bytes || !shape_is_valid(&grown.shape))
        return error_set(context->err, ERROR_TOO_LARGE,
                         "a scanned output outgrew --max-tensor-size, which is %zu",
                         context->max_tensor_bytes);

    if (!history->store || used + size > history->store->size_bytes) {
        struct held larger;
        if (!held_init(&larger, &grown, MIN(2 * used + size, context->max_tensor_bytes), context))
            return false;
        if (used)
            memcpy(larger.tensor.data, history->tensor.data, used);
        held_release(history, context);
        *history = larger;
    }
    history->tensor.shape = grown.shape;
    if (size)
        memcpy((char *)history->tensor.data + used, step->data, size);
    return true;
}

/* The iteration's number and the condition get fresh stores, as the body may hand them on. */
static bool hold_scalar(struct held *held, enum dtype dtype, int64_t number,
                        const struct port *port, const struct context *context)
{
    struct tensor type = {dtype, {MAX(port->shape.rank, 0), {1, 1, 1, 1, 1, 1, 1, 1}}, NULL};
    held_release(held, context);
    if (!held_init(held, &type, sizeof number, context))
        return false;
    memcpy(held->tensor.data, &number, sizeof number);
    return true;
}

/* `state` holds the body's inputs and `results` its outputs. */
static bool iterate(const struct routine_stage *stage, struct held *state, struct held *results,
                    struct held *histories, const struct context *context)
{
    struct model *body = stage->models[0];
    size_t n_carried = (size_t)((const struct loop_attrs *)stage->control->attrs)->n_carried;
    bool goes_on;
    if (!check_single(&state[LOOP_LIMIT], "the trip count", context->err) ||
        !read_condition(&state[LOOP_CONDITION], &goes_on, context->err))
        return false;
    int64_t limit = *(const int64_t *)state[LOOP_LIMIT].tensor.data;

    for (int64_t iteration = 0; goes_on && iteration < limit; iteration++) {
        if (!worker_check_stop(context->worker, context->err) ||
            !hold_scalar(&state[0], DTYPE_I64, iteration, &body->info.inputs[0], context) ||
            !hold_scalar(&state[1], DTYPE_BOOL, 1, &body->info.inputs[1], context) ||
            !call_model(body, state, results, context) ||
            !read_condition(&results[0], &goes_on, context->err))
            return false;
        for (size_t i = 0; i < n_carried; i++) {
            held_release(&state[LOOP_CARRIED + i], context);
            state[LOOP_CARRIED + i] = held_share(&results[1 + i]);
        }
        for (size_t i = n_carried; i < stage->outputs.count; i++)
            if (!append(&histories[i], &results[1 + i].tensor, context))
                return false;
        release_all(results, body->info.n_outputs, context);
    }
    return true;
}

static bool hold_empty_history(struct held *history, const struct value *value,
                               const struct context *context)
{
    struct tensor type = value_tensor(value);
    type.shape.rank = MAX(type.shape.rank, 1);
    for (int axis = 0; axis < type.shape.rank; axis++)
        type.shape.dims[axis] = axis ? MAX(type.shape.dims[axis], 0) : 0;
    return held_init(history, &type, 0, context);
}

static bool call_loop(const struct routine_stage *stage, const struct held *in, struct held *out,
                      const struct context *context)
{
    size_t n_in = stage->inputs.count, n_out = stage->outputs.count;
    size_t n_carried = (size_t)((const struct loop_attrs *)stage->control->attrs)->n_carried;
    AUTO_FREE struct held *state = mem_new(n_in + 1 + n_out, sizeof *state);
    if (!state)
        return error_no_memory(context->err);
    for (size_t i = 0; i < n_in; i++)
        state[i] = held_share(&in[i]);

    bool done = iterate(stage, state, state + n_in, out, context);
    for (size_t i = 0; done && i < n_out; i++) {
        if (i < n_carried)
            out[i] = held_share(&state[LOOP_CARRIED + i]);
        else if (!out[i].store)
            done = hold_empty_history(&out[i], stage->control->outputs[i], context);
    }
    release_all(state, n_in + 1 + n_out, context);
    return done;
}

static bool call_control(const struct routine_stage *stage, const struct held *in, struct held *out,
                         const struct context *context)
{
    bool done = stage->control->op == &op_if ? call_if(stage, in, out, context)
                                             : call_loop(stage, in, out, context);
    if (!done)
        node_prefix_error(stage->control, context->err);
    return done;
}

static void release_finished(const struct routine *routine, struct slots slots, size_t stage,
                             struct held *frame, const struct context *context)
{
    for (size_t i = 0; i < slots.count; i++)
        if (routine->slots[slots.at[i]].last_stage <= stage)
            held_release(&frame[slots.at[i]], context);
}

static bool call_stage(const struct routine *routine, size_t index, struct held *frame,
                       const struct context *context)
{
    const struct routine_stage *stage = &routine->stages[index];
    AUTO_FREE struct held *in = mem_new(stage->inputs.count + stage->outputs.count, sizeof *in);
    if (!in)
        return error_no_memory(context->err);
    struct held *out = in + stage->inputs.count;
    for (size_t i = 0; i < stage->inputs.count; i++)
        in[i] = frame[stage->inputs.at[i]];

    bool done = stage->control ? call_control(stage, in, out, context)
                               : call_model(stage->models[0], in, out, context);
    for (size_t i = 0; i < stage->outputs.count; i++)
        frame[stage->outputs.at[i]] = out[i];
    release_finished(routine, stage->inputs, index + 1, frame, context);
    release_finished(routine, stage->outputs, index + 1, frame, context);
    return done;
}

static bool call_routine(const struct routine *routine, const struct held *in, struct held *out,
                         const struct context *context)
{
    AUTO_FREE struct held *frame = mem_new(routine->n_slots, sizeof *frame);
    if (!frame)
        return error_no_memory(context->err);
    for (size_t i = 0; i < routine->n_slots; i++)
        if (routine->slots[i].value->is_constant)
            frame[i].tensor = value_tensor(routine->slots[i].value);
    for (size_t i = 0; i < routine->inputs.count; i++)
        frame[routine->inputs.at[i]] = held_share(&in[i]);

    bool done = true;
    for (size_t i = 0; done && i < routine->n_stages; i++)
        done = call_stage(routine, i, frame, context);
    for (size_t i = 0; done && i < routine->outputs.count; i++)
        out[i] = held_share(&frame[routine->outputs.at[i]]);
    release_all(frame, routine->n_slots, context);
    return done;
}

/* NOLINTEND(misc-no-recursion) */

bool routine_run(const struct routine *routine, struct worker *worker, const struct run *run,
                 struct error *err)
{
    struct context context = {worker, routine->max_tensor_bytes, err};
    AUTO_FREE struct held *in = mem_new(routine->inputs.count + routine->outputs.count, sizeof *in);
    if (!in)
        return error_no_memory(err);
    struct held *out = in + routine->inputs.count;
    for (size_t i = 0; i < routine->inputs.count; i++)
        in[i].tensor = run->inputs[i];

    bool done = call_routine(routine, in, out, &context);
    for (size_t i = 0; done && i < routine->outputs.count; i++)
        done = run->deliver(run->context, i, &out[i].tensor, err);
    release_all(out, routine->outputs.count, &context);
    return done;
}
