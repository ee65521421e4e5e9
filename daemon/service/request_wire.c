#include "daemon/service/request_wire.h"

#include <string.h>

#include "daemon/service/classification.h"
#include "daemon/service/photo_work.h"
#include "daemon/service/service.h"
#include "protocol/base64.h"

/* Each is some 100 microseconds of work. */
enum { LIGHT_COPY_BYTES = 1 << 20, LIGHT_SCORES = 32 << 10, LIGHT_CLASSES = 128 };

void request_set_parameters(struct request *request, const struct call_parameters *parameters)
{
    if (!request->timeout_ns)
        request->timeout_ns = call_parameters_timeout_ns(parameters);
    request->priority = parameters->priority;
}

/* The way in. */

static struct source *add_source(struct request *request, const char *name, enum dtype dtype,
                                 const struct shape *shape, struct error *err)
{
    const struct ports *ports = &request->version->ports;
    const struct port *port = request_find_input(request, name, err);
    if (port && !request->sources)
        request->sources = request_allocate(request, ports->n_inputs * sizeof(struct source), err);
    if (!port || !request->sources)
        return NULL;
    struct source *source = &request->sources[port - ports->inputs];
    if (source->port) {
        error_record(err, ERROR_INVALID, "input '%s' is given more than once", name);
        return NULL;
    }
    *source = (struct source){.port = port, .dtype = dtype, .strings.shape = *shape};
    return source;
}

bool request_set_strings(struct request *request, const char *name,
                         const struct string_tensor *strings, struct error *err)
{
    struct source *source = add_source(request, name, DTYPE_NONE, &strings->shape, err);
    if (source)
        source->strings = *strings;
    return source != NULL;
}

bool request_set_raw_strings(struct request *request, const char *name, const struct shape *shape,
                             struct byte_string raw, struct error *err)
{
    struct source *source = add_source(request, name, DTYPE_NONE, shape, err);
    if (source)
        source->raw = raw;
    return source != NULL;
}

static bool check_shared_size(const struct request *request, const struct tensor *tensor,
                              size_t size_bytes, struct error *err)
{
    if (tensor->dtype != DTYPE_NONE && size_bytes != tensor_bytes(tensor))
        return error_set(err, ERROR_INVALID,
                         "shared_memory_byte_size is %zu, but %s of shape %s needs %zu bytes",
                         size_bytes, dtype_wire_name(tensor->dtype),
                         shape_text(&tensor->shape).text, tensor_bytes(tensor));
    size_t limit_bytes = service_settings(request->service)->max_tensor_bytes;
    return size_bytes <= limit_bytes ||
           error_set(err, ERROR_TOO_LARGE, "the tensor has %zu bytes, but --max-tensor-size is %zu",
                     size_bytes, limit_bytes);
}

bool request_set_shared_input(struct request *request, const char *name, enum dtype dtype,
                              const struct shape *shape, const struct shm_place *place,
                              struct error *err)
{
    struct source *source = add_source(request, name, dtype, shape, err);
    if (!source)
        return false;
    struct tensor tensor = {.dtype = dtype, .shape = *shape};
    if (shm_span_init(&source->shared, service_shm(request->service), place, false, err) &&
        check_shared_size(request, &tensor, source->shared.size_bytes, err))
        return true;
    error_prefix(err, "input '%s'", name);
    return false;
}

static size_t count_unfetched(const struct request *request)
{
    return request->sources && !request->has_fetched_inputs ? request->version->ports.n_inputs : 0;
}

bool request_has_unfetched_strings(const struct request *request)
{
    for (size_t i = 0; i < count_unfetched(request); i++)
        if (request->sources[i].port && request->sources[i].dtype == DTYPE_NONE)
            return true;
    return false;
}

bool request_fetch_is_heavy(const struct request *request)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < count_unfetched(request); i++)
        size_bytes += request->sources[i].shared.size_bytes;
    return size_bytes > LIGHT_COPY_BYTES || request_has_unfetched_strings(request);
}

static bool read_shared(struct request *request, struct source *source, struct error *err)
{
    size_t size_bytes = source->shared.size_bytes;
    uint8_t *copy = source->memory = request_allocate_tensor(request, size_bytes, err);
    if (!copy || !shm_span_read(&source->shared, copy, err))
        return false;
    shm_span_clear(&source->shared);
    source->raw = (struct byte_string){source->memory, size_bytes};
    for (size_t i = 0; source->dtype == DTYPE_BOOL && i < size_bytes; i++)
        copy[i] = copy[i] != 0;
    return true;
}

/* Clients that can send only text, as KServe's do in JSON, put an image in base64. */
static bool unwrap_base64(struct request *request, struct byte_string *item, struct error *err)
{
    static const char *const beginnings[] = {"/9j/", "iVBORw0KGg", "UklGR"}; /* JPEG, PNG, WebP */
    bool is_base64 = false;
    for (size_t i = 0; i < COUNT_OF(beginnings); i++)
        is_base64 |= item->size >= strlen(beginnings[i]) &&
                     memcmp(item->data, beginnings[i], strlen(beginnings[i])) == 0;
    if (!is_base64)
        return true;
    uint8_t *bytes = request_allocate(request, ceil_div(item->size, 4) * 3, err);
    uint8_t *end =
        bytes ? base64_decode_json(bytes, item->data, item->data + item->size, err) : NULL;
    if (end)
        *item = (struct byte_string){(char *)bytes, (size_t)(end - bytes)};
    return end != NULL;
}

static bool split_strings(struct request *request, struct source *source, struct error *err)
{
    if (!byte_strings_check(source->raw, &source->strings.shape, err))
        return false;
    size_t count = shape_count(&source->strings.shape);
    struct byte_string *items = request_allocate(request, count * sizeof *items, err);
    if (!items)
        return false;
    struct byte_string rest = source->raw;
    for (size_t i = 0; i < count; i++) {
        items[i] = byte_strings_next(&rest);
        if (!unwrap_base64(request, &items[i], err)) {
            error_prefix(err, "element %zu", i);
            return false;
        }
    }
    source->strings.items = items;
    return true;
}

static bool fetch_input(struct request *request, struct source *source, struct error *err)
{
    bool is_strings = source->dtype == DTYPE_NONE;
    if ((source->shared.region && !read_shared(request, source, err)) ||
        (is_strings && !source->strings.items && !split_strings(request, source, err))) {
        error_prefix(err, "input '%s'", source->port->name);
        return false;
    }
    if (is_strings)
        return photo_decode(request, source->port, &source->strings, err);
    struct tensor tensor = {source->dtype, source->strings.shape, source->memory};
    return request_set_input(request, source->port->name, &tensor, err);
}

bool request_fetch_inputs(struct request *request, struct error *err)
{
    struct error *outcome = &request->reply.error;
    if (!request->sources)
        return true;
    for (size_t i = 0; i < count_unfetched(request); i++)
        if (request->sources[i].port && !fetch_input(request, &request->sources[i], outcome))
            break;
    request->has_fetched_inputs = true;
    if (outcome->code != ERROR_NONE && err != outcome)
        *err = *outcome;
    return outcome->code == ERROR_NONE;
}

/* The way out. */

static bool apply_parameters(struct request *request, struct reply_output *output,
                             const struct tensor_parameters *parameters, struct error *err)
{
    if (parameters->classes && parameters->shm.region)
        return error_set(err, ERROR_INVALID, "classification cannot go to shared memory");
    if (parameters->classes && output->port->dtype == DTYPE_BOOL)
        return error_set(err, ERROR_INVALID, "classification needs numbers, not BOOL");
    output->n_classes = parameters->classes;
    return !parameters->shm.region || shm_span_init(&output->shared, service_shm(request->service),
                                                    &parameters->shm, true, err);
}

bool request_want_output_as(struct request *request, const char *name,
                            const struct tensor_parameters *parameters, struct error *err)
{
    if (!request_want_output(request, name, err))
        return false;
    struct reply *reply = &request->reply;
    if (apply_parameters(request, &reply->outputs[reply->n_outputs - 1], parameters, err))
        return true;
    error_prefix(err, "output '%s'", name);
    return false;
}

struct wire_tensor reply_output_wire(const struct reply_output *output)
{
    const struct tensor *tensor = &output->tensor;
    if (output->n_classes)
        return output->classes;
    return (struct wire_tensor){tensor->dtype, tensor->shape, {tensor->data, tensor_bytes(tensor)}};
}

bool request_finish_is_heavy(const struct request *request)
{
    size_t shared_bytes = 0, scores = 0;
    for (size_t i = 0; i < request->reply.n_outputs; i++) {
        const struct reply_output *output = &request->reply.outputs[i];
        const struct shape *shape = &output->tensor.shape;
        if (output->shared.region)
            shared_bytes += tensor_bytes(&output->tensor);
        if (!output->n_classes)
            continue;
        size_t rows = shape->rank ? (size_t)shape->dims[0] : 1;
        if (MIN(output->n_classes, shape_count(shape)) > LIGHT_CLASSES / MAX(rows, 1))
            return true;
        scores += shape_count(shape);
    }
    return shared_bytes > LIGHT_COPY_BYTES || scores > LIGHT_SCORES ||
           photo_answer_is_heavy(request);
}

/* Cuts each span to its tensor. All are checked before any is written. */
static bool fit_spans(struct reply *reply, struct error *err)
{
    struct reply_output *const end = reply->outputs + reply->n_outputs;
    for (struct reply_output *output = reply->outputs; output < end; output++) {
        if (!output->shared.region)
            continue;
        size_t size_bytes = tensor_bytes(&output->tensor);
        if (size_bytes > output->shared.size_bytes)
            return error_set(err, ERROR_INVALID,
                             "output '%s' needs %zu bytes, but its shared_memory_byte_size is %zu",
                             output->name, size_bytes, output->shared.size_bytes);
        output->shared.size_bytes = size_bytes;
        for (const struct reply_output *other = reply->outputs; other < output; other++)
            if (shm_spans_overlap(&other->shared, &output->shared))
                return error_set(err, ERROR_INVALID,
                                 "outputs '%s' and '%s' overlap in shared memory", other->name,
                                 output->name);
    }
    return true;
}

static bool finish_output(struct request *request, struct reply_output *output, struct error *err)
{
    if (output->n_classes)
        return classification_compute(request, output, err);
    if (!output->shared.region)
        return true;
    /* A client that has given up may already use the memory for its next request. */
    if (atomic_load(&request->cancelled))
        return error_set(err, ERROR_CANCELLED, "the client cancelled the request");
    return shm_span_write(&output->shared, output->tensor.data, err);
}

bool request_finish_outputs(struct request *request, struct error *err)
{
    struct reply *reply = &request->reply;
    if (!fit_spans(reply, err) || !photo_answer(request, err))
        return false;
    for (size_t i = 0; i < reply->n_outputs; i++) {
        if (!finish_output(request, &reply->outputs[i], err)) {
            error_prefix(err, "output '%s'", reply->outputs[i].name);
            return false;
        }
    }
    return true;
}
