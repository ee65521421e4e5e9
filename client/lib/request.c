#include "client/lib/request.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/call.h"
#include "client/lib/connection.h"

struct inferd_request *request_new(struct inferd_client *client, enum frame_type type,
                                   const char *model)
{
    struct inferd_request *request = client ? calloc(1, sizeof *request) : NULL;
    if (!request || (model && !(request->model = strdup(model)))) {
        free(request);
        return NULL;
    }
    request->client = client;
    request->type = type;
    request->parcel.passed_fd = -1;
    request->code = INFERD_INVALID;
    error_record(&request->error, ERROR_INVALID, "the request has not been submitted");
    list_init(&request->awaiting_link);
    list_init(&request->ready_link);
    list_init(&request->parcel.link);
    list_append(&client->requests, &request->link);
    return request;
}

struct inferd_request *inferd_request_new(struct inferd_client *client, const char *model)
{
    return request_new(client, FRAME_INFER, model);
}

struct inferd_request *inferd_request_new_classify(struct inferd_client *client, const char *model)
{
    return request_new(client, FRAME_CLASSIFY, model);
}

struct inferd_request *inferd_request_new_detect(struct inferd_client *client, const char *model)
{
    return request_new(client, FRAME_DETECT, model);
}

static void ports_clear(struct ports *ports)
{
    for (size_t i = 0; i < ports->count; i++)
        free((char *)ports->items[i].wire.name);
    free(ports->items);
}

void inferd_request_free(struct inferd_request *request)
{
    if (!request)
        return;
    if (request_is_awaiting(request)) {
        connection_abandon(request, &request->error);
        connection_flush(request->client);
    }
    list_remove(&request->ready_link);
    list_remove(&request->link);
    connection_update_watch(request->client);

    reply_free(request->first_reply);
    reply_free(request->reply);
    reply_free(request->spare_reply);
    ports_clear(&request->inputs);
    ports_clear(&request->outputs);
    free(request->parcel.parts);
    free(request->head);
    free(request->model);
    free(request);
}

/* Settings. */

static enum inferd_code check_idle(const struct inferd_request *request)
{
    return !request ? INFERD_NO_MEMORY : request->is_pending ? INFERD_INVALID : INFERD_OK;
}

/* Keeps the first error for the next submission to report. */
static enum inferd_code refuse_setting(struct inferd_request *request, const struct error *err)
{
    if (!request->is_misset) {
        request->is_misset = true;
        request->error = *err;
        request->code = (enum inferd_code)err->code;
    }
    return (enum inferd_code)err->code;
}

static struct port *find_or_add_port(struct ports *ports, const char *name, struct error *err)
{
    if (!name) {
        error_record(err, ERROR_INVALID, "a tensor's name is NULL");
        return NULL;
    }
    for (size_t i = 0; i < ports->count; i++)
        if (strcmp(ports->items[i].wire.name, name) == 0)
            return &ports->items[i];

    struct port *items = reallocarray(ports->items, ports->count + 1, sizeof *items);
    if (items) {
        ports->items = items;
        items[ports->count] = (struct port){.wire.name = strdup(name)};
        if (items[ports->count].wire.name)
            return &items[ports->count++];
    }
    (void)error_no_memory(err);
    return NULL;
}

static bool describe_input(struct tensor *tensor, enum inferd_type type, int rank,
                           const int64_t *shape, struct error *err)
{
    if (inferd_type_size(type) == 0)
        return error_set(err, ERROR_INVALID, "there is no type %d", type);
    if (rank < 0 || rank > MAX_RANK)
        return error_set(err, ERROR_INVALID, "its rank is %d, not 0 to %d", rank, MAX_RANK);
    if (rank && !shape)
        return error_set(err, ERROR_INVALID, "its shape is NULL");
    tensor->dtype = (enum dtype)type;
    tensor->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++)
        tensor->shape.dims[axis] = shape[axis];
    if (!shape_is_valid(&tensor->shape))
        return error_set(err, ERROR_INVALID, "its shape %s is negative or too large",
                         shape_text(&tensor->shape).text);
    return tensor->data || tensor_bytes(tensor) == 0 ||
           error_set(err, ERROR_INVALID, "its data is NULL");
}

static enum inferd_code set_input(struct inferd_request *request, const char *name,
                                  enum inferd_type type, int rank, const int64_t *shape,
                                  const void *data, bool is_image)
{
    if (check_idle(request))
        return check_idle(request);
    struct error err;
    struct tensor tensor = {.data = (void *)data};
    if (!describe_input(&tensor, type, rank, shape, &err)) {
        error_prefix(&err, "input '%s'", name ? name : "");
        return refuse_setting(request, &err);
    }
    struct port *port = find_or_add_port(&request->inputs, name, &err);
    if (!port)
        return refuse_setting(request, &err);
    port->wire.dtype = tensor.dtype;
    port->wire.shape = tensor.shape;
    port->wire.size_bytes = port->memory_bytes = tensor_bytes(&tensor);
    port->memory = tensor.data;
    port->is_image = is_image;
    return INFERD_OK;
}

enum inferd_code inferd_request_set_input(struct inferd_request *request, const char *name,
                                          enum inferd_type type, int rank, const int64_t *shape,
                                          const void *data)
{
    return set_input(request, name, type, rank, shape, data, false);
}

enum inferd_code inferd_request_set_image(struct inferd_request *request, const char *name,
                                          const void *bytes, size_t size_bytes)
{
    if (request && frame_asks_about_image(request->type))
        name = "";
    return set_input(request, name, INFERD_UINT8, 1, (int64_t[]){(int64_t)size_bytes}, bytes, true);
}

enum inferd_code inferd_request_set_output(struct inferd_request *request, const char *name,
                                           void *room, size_t room_bytes)
{
    if (check_idle(request))
        return check_idle(request);
    struct error err;
    struct port *port = find_or_add_port(&request->outputs, name, &err);
    if (!port)
        return refuse_setting(request, &err);
    port->memory = room;
    port->memory_bytes = room ? room_bytes : 0;
    return INFERD_OK;
}

enum inferd_code inferd_request_set_option(struct inferd_request *request,
                                           enum inferd_option option, uint64_t value)
{
    if (check_idle(request))
        return check_idle(request);
    if (option == 0 || (size_t)option >= COUNT_OF(request->options)) {
        struct error err;
        error_record(&err, ERROR_UNSUPPORTED, "this libinferd has no option %d", option);
        return refuse_setting(request, &err);
    }
    request->options[option] = value;
    return INFERD_OK;
}

void inferd_request_set_context(struct inferd_request *request, void *context)
{
    if (request)
        request->context = context;
}

void *inferd_request_context(const struct inferd_request *request)
{
    return request ? request->context : NULL;
}

/* Running. */

static bool prepare(struct inferd_request *request, int timeout_ms, unsigned flags)
{
    if (request->is_misset) {
        request->is_misset = false;
        return false;
    }
    if (flags & ~INFERD_SUBMIT_HOLD)
        return error_set(&request->error, ERROR_UNSUPPORTED, "this libinferd has no flags %#x",
                         flags & ~INFERD_SUBMIT_HOLD);
    request->id = ++request->client->last_id;
    request->timeout_ms = timeout_ms;
    return call_encode(request, &request->error);
}

enum inferd_code inferd_request_submit(struct inferd_request *request, int timeout_ms,
                                       unsigned flags)
{
    if (check_idle(request))
        return check_idle(request);
    if (!prepare(request, timeout_ms, flags))
        return request->code = (enum inferd_code)request->error.code;
    request->is_pending = true;
    request->code = INFERD_PENDING;
    connection_add(request);
    if (!(flags & INFERD_SUBMIT_HOLD))
        connection_flush(request->client);
    connection_update_watch(request->client);
    return INFERD_OK;
}

void request_hand_over(struct inferd_request *request)
{
    struct reply *reply = request->first_reply;
    if (reply) {
        request->first_reply = MOVE(reply->next);
        request->code = reply->frame.flags & FRAME_MORE ? INFERD_MORE : INFERD_OK;
        reply_free(request->spare_reply);
        request->spare_reply = request->reply;
        request->reply = reply;
    } else {
        request->error = request->failure;
        request->code = (enum inferd_code)request->failure.code;
    }

    request->is_pending = request->code == INFERD_MORE;
    list_remove(&request->ready_link);
    if (!request->is_pending)
        return;
    connection_restart_clock(request);
    if (request->first_reply || !request_is_awaiting(request))
        list_append(&request->client->ready, &request->ready_link);
}

enum inferd_code inferd_request_wait(struct inferd_request *request)
{
    if (!request || !request->is_pending)
        return inferd_request_code(request);
    if (request->code == INFERD_MORE) /* the time spent on the last piece was the caller's own */
        connection_restart_clock(request);
    while (list_is_empty(&request->ready_link))
        connection_turn(request->client, NEVER);
    request_hand_over(request);
    connection_update_watch(request->client);
    return request->code;
}

enum inferd_code inferd_request_run(struct inferd_request *request, int timeout_ms)
{
    enum inferd_code code = inferd_request_submit(request, timeout_ms, 0);
    return code ? code : inferd_request_wait(request);
}

void inferd_request_cancel(struct inferd_request *request)
{
    if (!request || !request_is_awaiting(request))
        return;
    connection_cancel(request);
    connection_flush(request->client);
    connection_update_watch(request->client);
}

/* Results. */

enum inferd_code inferd_request_code(const struct inferd_request *request)
{
    return request ? request->code : INFERD_NO_MEMORY;
}

const char *inferd_request_error(const struct inferd_request *request)
{
    return !request ? "out of memory" : request->code > INFERD_OK ? request->error.message : "";
}

static const struct reply *good_reply(const struct inferd_request *request)
{
    enum inferd_code code = inferd_request_code(request);
    return code == INFERD_OK || code == INFERD_MORE ? request->reply : NULL;
}

const struct inferd_tensor *inferd_request_output(const struct inferd_request *request,
                                                  size_t index)
{
    const struct reply *reply = good_reply(request);
    return reply && index < reply->frame.n_outputs ? &reply->outputs[index] : NULL;
}

static uint64_t result_number(const struct inferd_request *request, enum field_tag tag)
{
    const struct reply *reply = good_reply(request);
    return reply ? reply->frame.numbers[tag] : 0;
}

uint64_t inferd_request_model_version(const struct inferd_request *request)
{
    return result_number(request, FIELD_MODEL_VERSION);
}

uint64_t inferd_request_first_row(const struct inferd_request *request)
{
    return result_number(request, FIELD_FIRST_ROW);
}

uint64_t inferd_request_rows(const struct inferd_request *request)
{
    return result_number(request, FIELD_ROWS);
}

const struct inferd_finding *inferd_request_finding(const struct inferd_request *request,
                                                    size_t index)
{
    const struct reply *reply = good_reply(request);
    return reply && index < reply->frame.n_findings ? &reply->findings[index] : NULL;
}

uint64_t inferd_request_image_width(const struct inferd_request *request)
{
    return result_number(request, FIELD_WIDTH);
}

uint64_t inferd_request_image_height(const struct inferd_request *request)
{
    return result_number(request, FIELD_HEIGHT);
}
