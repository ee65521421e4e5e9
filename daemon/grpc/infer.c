#include "daemon/grpc/infer.h"

#include "base/mem.h"
#include "daemon/net/filling.h"
#include "daemon/service/request_wire.h"
#include "protocol/grpc/infer.h"

struct inference {
    struct job *job;
    struct grpc_call call;
    struct error *fault; /* of the decoding, for the model's statistics to count; or NULL */
    struct request *request;
    struct task weighing;
    bool is_bound, is_weighed;
};

static void release(struct job *job)
{
    struct inference *inference = job->work;
    request_free(inference->request);
    grpc_call_clear(&inference->call);
    mem_free(inference->fault);
    mem_free(inference);
}

/* The way out. */

static bool encode(struct job *job, struct error *err)
{
    struct inference *inference = job->work;
    const struct request *request = inference->request;
    const struct reply *reply = &request->reply;
    struct grpc_output *outputs =
        proto_allocate(&inference->call.memory, reply->n_outputs, sizeof *outputs, err);
    if (!outputs)
        return false;
    for (size_t i = 0; i < reply->n_outputs; i++) {
        const struct reply_output *output = &reply->outputs[i];
        outputs[i] = (struct grpc_output){output->name, reply_output_wire(output)};
        if (reply_output_is_shared(output))
            outputs[i].tensor.raw.size = 0;
    }
    struct grpc_answer answer = {
        .model_name = request->version->name,
        .model_version = request->version->number_text,
        .id = inference->call.id,
        .outputs = outputs,
        .n_outputs = reply->n_outputs,
        .is_streamed = job->rpc->method->takes_many,
    };
    grpc_answer_encode(&answer, &job->reply);
    return true;
}

static void answer(struct job *job)
{
    struct inference *inference = job->work;
    const struct request *request = inference->request;
    grpc_call_drop_tensors(&inference->call);
    grpc_message_clear(&job->message);
    job->kept_bytes = request->charged_bytes + inference->call.memory.charged_bytes;
    if (request->reply.error.code != ERROR_NONE)
        job->error = request->reply.error;
    if (request->reply.error.code == ERROR_NONE && encode(job, &job->error))
        job_succeed(job, NULL);
    else
        job_fail(job);
}

static void finish(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct inference *inference = job->work;
    if (inference->is_bound && !inference->is_weighed) /* a cancellation overtook that task */
        loop_post(job->rpc->peer->hall->loop, task, finish);
    else if (job->message.size + inference->call.tensor_bytes > LOOP_BODY_BYTES)
        job_step_on_codec(job, answer);
    else
        answer(job);
}

static void on_done(struct request *request)
{
    struct job *job = request->context;
    loop_dispatch(job->rpc->peer->hall->loop, &job->task, finish);
}

static void weigh(struct task *task)
{
    struct inference *inference = CONTAINER_OF(task, struct inference, weighing);
    const struct grpc_call *call = &inference->call;
    inference->is_weighed = true;
    job_weigh(inference->job,
              inference->request->held_bytes + call->tensor_bytes + call->memory.charged_bytes);
}

static void on_bound(struct request *request)
{
    struct job *job = request->context;
    struct inference *inference = job->work;
    inference->is_bound = true;
    loop_dispatch(job->rpc->peer->hall->loop, &inference->weighing, weigh);
}

/* The way in. */

static bool fill(struct request *request, const struct grpc_call *call, struct error *err)
{
    request_set_parameters(request, &call->parameters);
    return filling_set_inputs(request, call->inputs, call->n_inputs, err) &&
           filling_want_outputs(request, call->outputs, call->n_outputs, err);
}

static void cancel(struct job *job)
{
    service_cancel(((struct inference *)job->work)->request);
}

static void submit(struct job *job, struct version *version, uint64_t timeout_ns)
{
    struct inference *inference = job->work;
    const struct grpc_peer *peer = job->rpc->peer;
    struct applicant applicant = {.client = peer->client,
                                  .priority = inference->call.parameters.priority};
    struct request *request = inference->request =
        service_open(job->door->service, version, &applicant, &job->error);
    if (!request) {
        job_fail(job);
        return;
    }
    request->timeout_ns = timeout_ns;
    request->worker = loop_worker(peer->hall->loop);
    request->bound = on_bound;
    request->done = on_done;
    request->context = job;
    if (inference->fault || !fill(request, &inference->call, &job->error)) {
        request_refuse(request, inference->fault ? inference->fault : &job->error);
        on_done(request);
        return;
    }
    job->cancel = cancel;
    if (job->is_given_up)
        cancel(job);
    service_submit(request);
}

static void find_model(struct job *job)
{
    const struct grpc_call *call = &((struct inference *)job->work)->call;
    job_use_model(job, call->model_name, call->model_version,
                  call_parameters_timeout_ns(&call->parameters), submit);
}

static void decode(struct job *job)
{
    struct inference *inference = job->work;
    struct grpc_call *call = &inference->call;
    bool is_sound =
        job_inflate(job) && grpc_call_decode(call, grpc_message_span(&job->message),
                                             job->door->settings->max_tensor_bytes, &job->error);
    job->echoed_id = call->id;
    request_id_adopt(&job->id, call->id);
    if (!is_sound && call->model_name && (inference->fault = mem_new(1, sizeof job->error)))
        *inference->fault = job->error;
    if (is_sound || inference->fault)
        job_step_on_loop(job, find_model);
    else
        job_fail(job);
}

void grpc_infer(struct job *job)
{
    struct inference *inference = job->work = mem_new(1, sizeof *inference);
    if (!inference) {
        error_no_memory(&job->error);
        job_fail(job);
        return;
    }
    job->release = release;
    inference->job = job;
    inference->call.memory.budget = job->memory.budget;
    if (!job->message.is_compressed && grpc_infer_is_light(grpc_message_span(&job->message)))
        decode(job);
    else
        job_step_on_codec(job, decode);
}
