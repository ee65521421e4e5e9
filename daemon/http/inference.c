#include "daemon/http/inference.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/http/raw_request.h"
#include "daemon/http/waking.h"
#include "daemon/net/filling.h"
#include "daemon/service/request_wire.h"

void inference_free(struct inference *inference)
{
    infer_call_clear(&inference->call);
    budget_refund(inference->request->budget, inference->text_charge_bytes);
    request_free(inference->request);
    mem_free(inference);
}

static void release(struct exchange *exchange)
{
    inference_free(exchange->state);
}

static void abandon(struct exchange *exchange)
{
    service_cancel(((struct inference *)exchange->state)->request);
}

/* Leaves `head_size` alone if the header is absent. */
static bool read_head_size(const struct exchange *exchange, size_t *head_size, struct error *err)
{
    const char *text = exchange_header(exchange, HEAD_SIZE_HEADER);
    if (!text)
        return true;
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits + strspn(text + digits, " \t")])
        return error_set(err, ERROR_INVALID, "%s must be a count of bytes, not '%.100s'",
                         HEAD_SIZE_HEADER, text);
    *head_size = strtoull(text, NULL, 10);
    return true;
}

static struct inference *open_inference(struct exchange *exchange, struct version *version,
                                        struct error *err)
{
    struct applicant applicant = {.client = exchange->client, .hides_priority = true};
    OWNED(request) *request = service_open(exchange->venue->service, version, &applicant, err);
    if (!request)
        return NULL;

    size_t n_outputs = version->info->n_outputs;
    struct inference *inference =
        mem_new(1, sizeof *inference + n_outputs * sizeof(struct infer_output) +
                       (n_outputs + 1) * sizeof(struct MHD_IoVec));
    if (!inference) {
        error_no_memory(err);
        return NULL;
    }
    inference->pieces = (struct MHD_IoVec *)(inference->outputs + n_outputs);
    inference->request = MOVE(request);
    exchange->state = inference;
    exchange->release = release;
    exchange->abandon = abandon;
    return inference;
}

static bool expect_body(struct exchange *exchange, struct error *err)
{
    size_t head_size = 0;
    return read_head_size(exchange, &head_size, err) &&
           exchange_expect_body(exchange, exchange->venue->settings->max_body_bytes,
                                "--max-body-size", head_size, err);
}

/* For an exchange that expect_body has admitted, and whose body is whole. */
static size_t json_size(const struct exchange *exchange)
{
    size_t size = exchange->body.size;
    struct error ignored;
    read_head_size(exchange, &size, &ignored);
    return size;
}

static struct infer_limits limits_of(const struct exchange *exchange)
{
    const struct settings *settings = exchange->venue->settings;
    return (struct infer_limits){
        .max_depth = settings->max_json_depth,
        .max_tensor_bytes = settings->max_tensor_bytes,
        .budget = service_budget(exchange->venue->service),
    };
}

static bool decode_call(const struct exchange *exchange, struct infer_call *call, struct error *err)
{
    const struct infer_limits limits = limits_of(exchange);
    return infer_call_decode(call, exchange->body.data, exchange->body.size, json_size(exchange),
                             &limits, err);
}

static bool decode_predict(const struct exchange *exchange, struct inference *inference,
                           struct error *err)
{
    const struct infer_limits limits = limits_of(exchange);
    const struct ports *ports = &inference->request->version->ports;
    AUTO_FREE struct predict_port *inputs = mem_new(ports->n_inputs, sizeof *inputs);
    if (!inputs)
        return error_no_memory(err);
    for (size_t i = 0; i < ports->n_inputs; i++) {
        const struct port *port = &ports->inputs[i];
        inputs[i] = (struct predict_port){port->name, port->alias, port->dtype};
    }
    return predict_call_decode(&inference->call, &inference->form, exchange->body.data,
                               exchange->body.size, inputs, ports->n_inputs, &limits, err);
}

/* A body that is wrong gets its answer later, like any other. */
static uint64_t read_timeout_ns(const struct exchange *exchange)
{
    SCOPED(infer_call) call = {0};
    struct error ignored;
    if (!exchange_check_wanted(exchange, &ignored) || !decode_call(exchange, &call, &ignored))
        return 0;
    return call_parameters_timeout_ns(&call.parameters);
}

static void admit_after_load(struct exchange *exchange, const struct load_wait *wait)
{
    struct error err;
    struct inference *inference = open_inference(exchange, wait->version, &err);
    if (!inference) {
        exchange_fail(exchange, &err);
        return;
    }
    inference->request->timeout_ns = load_wait_time_left(wait);
    exchange->handle(exchange);
}

void inference_admit(struct exchange *exchange)
{
    static const struct waking_route after_load = {read_timeout_ns, admit_after_load};
    struct error err;
    bool must_wait;
    OWNED(version) *version = repository_use(exchange->venue->repository, exchange->model,
                                             exchange->version, &must_wait, &err);
    if (must_wait && expect_body(exchange, &err) && waking_take_over(exchange, &after_load, &err))
        return;
    struct inference *inference = version ? open_inference(exchange, version, &err) : NULL;
    if (!inference)
        exchange_fail(exchange, &err);
    else if (!expect_body(exchange, &err))
        exchange_refuse(exchange, inference->request, &err);
}

bool inference_is_heavy(const struct exchange *exchange)
{
    return json_size(exchange) > LOOP_JSON_IN_BYTES || exchange->body.size > LOOP_BODY_BYTES;
}

static bool fill_request(struct inference *inference, struct exchange *exchange, struct error *err)
{
    struct infer_call *call = &inference->call;
    struct request *request = inference->request;
    if (inference_is_heavy(exchange) && !exchange_check_wanted(exchange, err))
        return false;
    if (exchange->body.size && json_size(exchange) == 0) {
        call->parameters.binary_outputs = true;
        return raw_request_fill(
            request, (struct byte_string){exchange->body.data, exchange->body.size}, err);
    }
    if (!(inference->is_predict ? decode_predict(exchange, inference, err)
                                : decode_call(exchange, call, err)))
        return false;
    request_id_adopt(&exchange->id, call->id);
    if (!call->borrows_body)
        exchange_drop_body(exchange);

    request_set_parameters(request, &call->parameters);
    return filling_set_inputs(request, call->inputs, call->n_inputs, err) &&
           filling_want_outputs(request, call->outputs, call->n_outputs, err);
}

bool inference_decode(struct inference *inference, struct exchange *exchange)
{
    struct error err;
    if (fill_request(inference, exchange, &err))
        return true;
    request_refuse(inference->request, &err);
    return false;
}

void inference_describe(struct inference *inference, const struct reply *reply)
{
    const struct version *version = inference->request->version;
    const struct infer_call *call = &inference->call;
    for (size_t i = 0; i < reply->n_outputs; i++)
        inference->outputs[i] = (struct infer_output){
            .name = reply->outputs[i].name,
            .tensor = reply_output_wire(&reply->outputs[i]),
            .binary = call->n_outputs ? call->outputs[i].binary : call->parameters.binary_outputs,
            .is_shared = reply_output_is_shared(&reply->outputs[i]),
        };
    inference->answer = (struct infer_answer){
        .model_name = version->name,
        .model_version = version->number_text,
        .id = call->id,
        .outputs = inference->outputs,
        .n_outputs = reply->n_outputs,
    };
}

size_t inference_max_text_bytes(const struct inference *inference)
{
    return inference->is_predict ? predict_answer_max_bytes(&inference->answer, inference->form)
                                 : infer_answer_max_bytes(&inference->answer);
}

bool inference_encode(struct inference *inference, struct buffer *text, struct error *err)
{
    struct budget *budget = inference->request->budget;
    budget_refund(budget, inference->text_charge_bytes);
    inference->text_charge_bytes = 0;
    size_t max_bytes = inference_max_text_bytes(inference);
    if (!budget_charge(budget, max_bytes, err)) {
        error_prefix(err, "model '%s': the reply as JSON", inference->answer.model_name);
        return false;
    }
    inference->text_charge_bytes = max_bytes;
    return inference->is_predict
               ? predict_answer_encode(&inference->answer, inference->form, text, err)
               : infer_answer_encode(&inference->answer, text, err);
}
