/* daemon/service/pipeline.c: a request to an ensemble, as ordinary requests to its members.
 *
 * No thread waits for a step. Whichever brings news, of an answer or of a cancellation, drives the
 * pipeline on, unless another does so already. Only the driver touches the steps and the tensors,
 * so it needs no lock for that, and a step may answer while it is being submitted. */
#include "base/clock.h"
#include "base/mem.h"
#include "daemon/model/ensemble.h"
#include "daemon/service/dispatch.h"

/* How many brief steps may run on the submitting thread, which is an event loop. */
enum { STEPS_IN_PLACE = 8 };

struct slot {
    struct tensor tensor;
    bool is_made;
    bool is_owned;      /* and charged to the ensemble's request */
    size_t readers;     /* the steps that are yet to end, and the reply */
    uint64_t waited_ns; /* in queues, on the longest way here */
};

struct stage {
    struct pipeline *pipeline;
    bool is_pending;         /* needed, and not yet begun */
    struct request *request; /* from then until its answer is taken */
    uint64_t waited_ns;      /* before its own queue */
    atomic_bool has_answer;
};

struct pipeline {
    struct request *request;
    struct ensemble *ensemble;
    struct slot *slots;   /* one for each tensor */
    struct stage *stages; /* and for each step */
    size_t n_submitted;
    size_t n_left_in_place;
    bool has_cancelled_steps;
    bool is_driven, has_news; /* under the service's lock; the first stays set at the end */
};

static bool has_failed(const struct pipeline *pipeline)
{
    return pipeline->request->reply.error.code != ERROR_NONE;
}

/* The first fault is the cause, and the others follow from it. */
static void fail_step(struct pipeline *pipeline, const struct joined_step *step,
                      const struct error *err)
{
    struct request *request = pipeline->request;
    if (has_failed(pipeline))
        return;
    request->reply.error = *err;
    error_prefix(&request->reply.error, "step %td",
                 step->written - request->version->settings.steps + 1);
}

/* Tensors. */

static void free_slot(struct pipeline *pipeline, struct slot *slot)
{
    struct request *request = pipeline->request;
    if (!slot->is_owned || request->is_abandoned)
        return;
    slot->is_owned = false;
    mem_free(slot->tensor.data);
    request->charged_bytes -= tensor_bytes(&slot->tensor);
    budget_refund(request->budget, tensor_bytes(&slot->tensor));
}

static struct tensor tensor_for(const struct pipeline *pipeline, const struct joint *joint)
{
    struct tensor tensor = pipeline->slots[joint->tensor].tensor;
    bool is_batched = pipeline->ensemble->tensors[joint->tensor].form.is_batched;
    ensemble_adapt_shape(&tensor.shape, is_batched, &joint->form);
    return tensor;
}

/* Steps. */

static void drive(struct pipeline *pipeline);

void pipeline_unlock_and_drive(struct pipeline *pipeline)
{
    bool was_driven = pipeline->is_driven;
    pipeline->is_driven = pipeline->has_news = true;
    if (was_driven)
        pthread_mutex_unlock(&pipeline->request->service->lock);
    else
        drive(pipeline);
}

static void on_step_done(struct request *request)
{
    struct stage *stage = request->context;
    pthread_mutex_lock(&request->service->lock);
    struct pipeline *pipeline = stage->pipeline;
    atomic_store(&stage->has_answer, true);
    pipeline_unlock_and_drive(pipeline);
}

static bool fill_step(const struct pipeline *pipeline, const struct joined_step *step,
                      struct stage *stage, struct error *err)
{
    const struct request *whole = pipeline->request;
    struct request *request = stage->request;
    for (size_t i = 0; i < step->written->n_inputs; i++) {
        const struct joint *joint = &step->inputs[i];
        const struct slot *slot = &pipeline->slots[joint->tensor];
        struct tensor tensor = tensor_for(pipeline, joint);
        if (tensor.dtype != DTYPE_NONE && !request_set_input(request, joint->port, &tensor, err))
            return false;
        request->has_raw_inputs |= whole->has_raw_inputs && !slot->is_owned;
        stage->waited_ns = MAX(stage->waited_ns, slot->waited_ns);
    }
    for (size_t i = 0; i < step->written->n_outputs; i++)
        if (pipeline->slots[step->outputs[i].tensor].readers &&
            !request_want_output(request, step->outputs[i].port, err))
            return false;
    if (whole->timeout_ns)
        request->timeout_ns = whole->timeout_ns - MIN(stage->waited_ns, whole->timeout_ns - 1);
    request->is_step = true;
    request->inner = step->inner;
    request->done = on_step_done;
    request->context = stage;
    return true;
}

/* Were steps that run side by side replaced, each might only ever run for a request that has lost
 * the other, and a fast feed would get no answer at all. */
static struct feed feed_for(const struct request *whole, const struct joined_step *step,
                            bool is_alone)
{
    struct feed feed = whole->feed;
    feed.route = feed.route * 31 + (uintptr_t)step->written;
    return is_alone ? feed : (struct feed){0};
}

static void submit_step(struct pipeline *pipeline, size_t index, bool is_alone)
{
    const struct joined_step *step = &pipeline->ensemble->steps[index];
    struct stage *stage = &pipeline->stages[index];
    struct request *whole = pipeline->request;
    struct applicant applicant = {whole->client, feed_for(whole, step, is_alone),
                                  .priority = whole->priority};
    struct error err;
    stage->is_pending = false;
    stage->request = service_open(whole->service, step->member, &applicant, &err);
    if (!stage->request) {
        fail_step(pipeline, step, &err);
        return;
    }
    if (!fill_step(pipeline, step, stage, &err)) {
        request_refuse(stage->request, &err);
        fail_step(pipeline, step, &stage->request->reply.error);
        request_free(MOVE(stage->request));
        return;
    }
    pipeline->n_submitted++;
    if (pipeline->n_left_in_place) {
        pipeline->n_left_in_place--;
        stage->request->worker = whole->worker;
    }
    service_submit(stage->request);
}

static void take_outputs(struct pipeline *pipeline, const struct joined_step *step,
                         const struct stage *stage)
{
    struct request *whole = pipeline->request, *request = stage->request;
    const struct reply_output *output = request->reply.outputs;
    for (size_t i = 0; i < step->written->n_outputs; i++) {
        struct slot *slot = &pipeline->slots[step->outputs[i].tensor];
        if (!slot->readers)
            continue;
        slot->tensor = request_take_output(request, output++, whole);
        slot->is_made = slot->is_owned = true;
        slot->waited_ns = stage->waited_ns + (request->started_ns - request->queued_ns);
    }
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        whole->times.ns[phase] += request->times.ns[phase];
}

static void end_step(struct pipeline *pipeline, size_t index)
{
    const struct joined_step *step = &pipeline->ensemble->steps[index];
    struct stage *stage = &pipeline->stages[index];
    if (stage->request->is_abandoned) /* a stuck thread may yet read its inputs */
        pipeline->request->is_abandoned = true;
    if (stage->request->reply.error.code == ERROR_NONE)
        take_outputs(pipeline, step, stage);
    else
        fail_step(pipeline, step, &stage->request->reply.error);
    request_free(MOVE(stage->request));
    pipeline->n_submitted--;
    for (size_t i = 0; i < step->written->n_inputs; i++) {
        struct slot *slot = &pipeline->slots[step->inputs[i].tensor];
        if (--slot->readers == 0)
            free_slot(pipeline, slot);
    }
}

static bool can_begin(const struct pipeline *pipeline, size_t index)
{
    const struct joined_step *step = &pipeline->ensemble->steps[index];
    bool can = pipeline->stages[index].is_pending;
    for (size_t i = 0; can && i < step->written->n_inputs; i++)
        can = pipeline->slots[step->inputs[i].tensor].is_made;
    return can;
}

static void advance(struct pipeline *pipeline)
{
    size_t n_steps = pipeline->ensemble->n_steps;
    for (size_t i = 0; i < n_steps; i++)
        if (pipeline->stages[i].request && atomic_load(&pipeline->stages[i].has_answer))
            end_step(pipeline, i);

    size_t n_abreast = pipeline->n_submitted;
    for (size_t i = 0; i < n_steps; i++)
        n_abreast += can_begin(pipeline, i);
    for (size_t i = 0; i < n_steps && !has_failed(pipeline); i++)
        if (can_begin(pipeline, i))
            submit_step(pipeline, i, n_abreast == 1);

    if (!has_failed(pipeline) || pipeline->has_cancelled_steps)
        return;
    pipeline->has_cancelled_steps = true;
    /* From the last, so that none starts on a worker that another has just given up. */
    for (size_t i = n_steps; i-- > 0;)
        if (pipeline->stages[i].request)
            service_cancel(pipeline->stages[i].request);
}

/* The whole. */

static const struct joint *joint_of(const struct pipeline *pipeline,
                                    const struct reply_output *output)
{
    return &pipeline->ensemble->outputs[request_output_index(pipeline->request, output)];
}

static bool give_output(struct pipeline *pipeline, struct reply_output *output, struct error *err)
{
    struct request *request = pipeline->request;
    const struct joint *joint = joint_of(pipeline, output);
    struct slot *slot = &pipeline->slots[joint->tensor];
    struct tensor tensor = tensor_for(pipeline, joint);
    request->started_ns = MAX(request->started_ns, request->queued_ns + slot->waited_ns);
    if (tensor.dtype == DTYPE_NONE)
        return error_set(err, ERROR_INVALID, "input '%s' is missing", joint->port);
    if (!slot->is_owned) /* it is an input too */
        return request_deliver(request, request_output_index(request, output), &tensor, err);
    slot->is_owned = false;
    return request_give_output(request, output, &tensor, err);
}

static size_t count_rows(const struct request *request)
{
    const struct ports *ports = &request->version->ports;
    for (size_t i = 0; ports->max_batch_size && i < ports->n_inputs; i++)
        if (request->inputs[i].dtype != DTYPE_NONE)
            return (size_t)request->inputs[i].shape.dims[0];
    return 1;
}

static void finish(struct pipeline *pipeline)
{
    struct request *request = pipeline->request;
    for (size_t i = 0; i < request->reply.n_outputs && !has_failed(pipeline); i++)
        give_output(pipeline, &request->reply.outputs[i], &request->reply.error);
    for (size_t i = 0; i < pipeline->ensemble->n_tensors; i++)
        free_slot(pipeline, &pipeline->slots[i]);
    ensemble_free(MOVE(pipeline->ensemble));
    if (!has_failed(pipeline))
        version_count_run(request->version, count_rows(request), &request->times, false);
    outcome_deliver(request);
}

/* Starts with the lock, and ends without. */
static void drive(struct pipeline *pipeline)
{
    struct request *request = pipeline->request;
    struct service *service = request->service;
    while (pipeline->has_news) {
        pipeline->has_news = false;
        if (!has_failed(pipeline) && atomic_load(&request->cancelled))
            outcome_check_wanted(service, request);
        pthread_mutex_unlock(&service->lock);
        advance(pipeline);
        pthread_mutex_lock(&service->lock);
    }
    bool has_ended = pipeline->n_submitted == 0;
    pipeline->is_driven = has_ended;
    pipeline->n_left_in_place = 0; /* the next driver is another thread */
    request->version->running_requests -= has_ended;
    pthread_mutex_unlock(&service->lock);
    if (has_ended)
        finish(pipeline);
}

static void plan(struct pipeline *pipeline, bool *tensors_needed)
{
    const struct ensemble *ensemble = pipeline->ensemble;
    const struct request *request = pipeline->request;
    for (size_t i = 0; i < request->version->ports.n_inputs; i++)
        pipeline->slots[i] = (struct slot){request->inputs[i], .is_made = true,
                                           .waited_ns = request->started_ns - request->queued_ns};
    for (size_t i = 0; i < request->reply.n_outputs; i++) {
        size_t tensor = joint_of(pipeline, &request->reply.outputs[i])->tensor;
        tensors_needed[tensor] = true;
        pipeline->slots[tensor].readers++;
    }
    bool *steps_needed = tensors_needed + ensemble->n_tensors;
    ensemble_mark_needed(ensemble, tensors_needed, steps_needed);
    for (size_t index = 0; index < ensemble->n_steps; index++) {
        if (!steps_needed[index])
            continue;
        const struct joined_step *step = &ensemble->steps[index];
        pipeline->stages[index] = (struct stage){pipeline, .is_pending = true};
        for (size_t i = 0; i < step->written->n_inputs; i++)
            pipeline->slots[step->inputs[i].tensor].readers++;
    }
}

/* It lasts as long as the request, which may be cancelled even after its end. */
static struct pipeline *pipeline_new(struct request *request, struct ensemble *ensemble,
                                     struct error *err)
{
    size_t n_tensors = ensemble->n_tensors, n_steps = ensemble->n_steps;
    struct pipeline *pipeline =
        request_allocate(request,
                         sizeof *pipeline + n_tensors * (sizeof(struct slot) + sizeof(bool)) +
                             n_steps * (sizeof(struct stage) + sizeof(bool)),
                         err);
    if (!pipeline)
        return NULL;
    pipeline->request = request;
    pipeline->ensemble = ensemble_retain(ensemble);
    pipeline->slots = (struct slot *)(pipeline + 1);
    pipeline->stages = (struct stage *)(pipeline->slots + n_tensors);
    pipeline->n_left_in_place = request->worker ? STEPS_IN_PLACE : 0;
    plan(pipeline, (bool *)(pipeline->stages + n_steps));
    return pipeline;
}

void pipeline_start(struct request *request)
{
    struct service *service = request->service;
    request->started_ns = clock_now_ns();
    if (!request->queued_ns) /* else its wait began with its images' */
        request->queued_ns = request->started_ns;
    pthread_mutex_lock(&service->lock);
    struct ensemble *ensemble =
        ensemble_retain(request->inner ? request->inner : request->version->ensemble);
    pthread_mutex_unlock(&service->lock);
    struct pipeline *pipeline = pipeline_new(request, ensemble, &request->reply.error);
    ensemble_free(ensemble);
    if (!pipeline) {
        outcome_deliver(request);
        return;
    }
    pthread_mutex_lock(&service->lock);
    request->pipeline = pipeline;
    request->version->running_requests++;
    outcome_check_wanted(service, request);
    pipeline_unlock_and_drive(pipeline);
}
