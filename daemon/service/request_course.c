#include "daemon/service/request_course.h"

#include <string.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/mem.h"
#include "daemon/service/request_wire.h"

/* Operators check an index or a length and then rely on it, and take a bool for 0 or 1. No value of
 * these other types can do harm, so they may change under a run. */
static bool is_safe_to_share(enum dtype dtype)
{
    return dtype_is_float(dtype) || dtype_is_byte_integer(dtype);
}

static bool copy_input(struct request *request, struct tensor *input, struct error *err)
{
    size_t size_bytes = tensor_bytes(input);
    if (size_bytes == 0)
        return true;
    uint8_t *copy = request_allocate(request, size_bytes, err);
    if (!copy)
        return false;
    input->data = memcpy(copy, input->data, size_bytes);
    if (input->dtype == DTYPE_BOOL)
        for (size_t i = 0; i < size_bytes; i++)
            copy[i] = copy[i] != 0;
    return true;
}

static bool copy_raw_inputs(struct request *request, bool copies_the_safe, struct error *err)
{
    for (size_t i = 0; request->has_raw_inputs && i < request->version->info->n_inputs; i++)
        if (is_safe_to_share(request->inputs[i].dtype) == copies_the_safe &&
            !copy_input(request, &request->inputs[i], err))
            return false;
    return true;
}

size_t request_copied_bytes(const struct request *request)
{
    size_t size_bytes = 0;
    for (size_t i = 0; request->has_raw_inputs && i < request->version->info->n_inputs; i++)
        if (!is_safe_to_share(request->inputs[i].dtype))
            size_bytes += tensor_bytes(&request->inputs[i]);
    return size_bytes;
}

static bool show_shape(const struct request *request, struct reply_output *output,
                       struct error *err)
{
    const struct ports *ports = &request->version->ports;
    return !ports->output_terms ||
           ports_give_output(ports, output->port, &output->tensor.shape, err);
}

bool request_seclude(struct request *request, struct error *err)
{
    for (size_t i = 0; i < request->reply.n_outputs; i++) {
        const struct reply_output *output = &request->reply.outputs[i];
        if (!output->room.data || !is_safe_to_share(output->tensor.dtype))
            continue;
        void *copy = request_allocate(request, tensor_bytes(&output->tensor), err);
        if (!copy)
            return false;
        request->output_data[request_output_index(request, output)] = copy;
    }
    return copy_raw_inputs(request, true, err);
}

/* The pieces of a stream follow one another, and each row of their inputs yields as much. */
static bool place_in_room(const struct request *request, struct reply_output *output,
                          struct error *err)
{
    size_t size_bytes = tensor_bytes(&output->tensor);
    size_t rows = request->first_row ? binding_info(request->binding)->rows : 1;
    size_t offset = 0, end = SIZE_MAX;
    if ((request->first_row && !checked_mul(size_bytes / rows, request->first_row, &offset)) ||
        !checked_add(offset, size_bytes, &end) || end > output->room.size_bytes)
        return error_set(err, ERROR_TOO_LARGE, "output '%s' needs %zu bytes, but has room for %zu",
                         output->name, end, output->room.size_bytes);
    output->tensor.data = output->room.data + offset;
    return true;
}

static size_t add_tensor_room(size_t size_bytes, const struct tensor *tensor)
{
    size_t sum;
    return checked_add(size_bytes, round_up(tensor_bytes(tensor), MEM_ALIGNMENT), &sum) ? sum
                                                                                        : SIZE_MAX;
}

/* Refuses for good what no quieter moment could serve. */
static bool check_whole_size(const struct request *request, size_t output_bytes, struct error *err)
{
    size_t needed;
    if (!checked_add(output_bytes, binding_info(request->binding)->arena_bytes, &needed))
        needed = SIZE_MAX;
    for (size_t i = 0; i < request->version->info->n_inputs; i++)
        needed = add_tensor_room(needed, &request->inputs[i]);
    if (needed <= request->budget->limit_bytes)
        return true;
    return error_set(err, ERROR_TOO_LARGE,
                     "the inputs, outputs and working memory take %zu bytes, but %s is %zu", needed,
                     request->budget->setting, request->budget->limit_bytes);
}

static bool allocate_apart(struct request *request, const struct tensor *outputs, struct error *err)
{
    for (size_t i = 0; i < request->version->info->n_outputs; i++) {
        request->output_data[i] = mem_aligned(tensor_bytes(&outputs[i]));
        if (!request->output_data[i])
            return error_no_memory(err);
    }
    return true;
}

static bool allocate_outputs(struct request *request, struct error *err)
{
    const struct tensor *outputs = binding_info(request->binding)->outputs;
    size_t n_outputs = request->version->info->n_outputs, size_bytes = 0;
    for (size_t i = 0; i < n_outputs; i++)
        if (!request->output_data[i])
            size_bytes = add_tensor_room(size_bytes, &outputs[i]);
    if (!check_whole_size(request, size_bytes, err))
        return false;
    if (request->is_step)
        return request_charge(request, size_bytes, err) && allocate_apart(request, outputs, err);
    request->output_memory = request_allocate_tensor(request, size_bytes, err);
    if (!request->output_memory)
        return false;
    for (size_t i = 0, offset = 0; i < n_outputs; i++) {
        if (request->output_data[i])
            continue;
        request->output_data[i] = (char *)request->output_memory + offset;
        offset = add_tensor_room(offset, &outputs[i]);
    }
    return true;
}

static bool prepare_outputs(struct request *request, struct error *err)
{
    struct reply_output *const outputs = request->reply.outputs;
    struct reply_output *const end = outputs + request->reply.n_outputs;
    for (struct reply_output *output = outputs; output < end; output++) {
        size_t index = request_output_index(request, output);
        output->tensor = binding_info(request->binding)->outputs[index];
        if (!show_shape(request, output, err) ||
            (output->room.data && !place_in_room(request, output, err)))
            return false;
        /* Later steps may read an output, so it is no safer than an input. */
        if (output->room.data && is_safe_to_share(output->tensor.dtype))
            request->output_data[index] = output->tensor.data;
    }
    if (!allocate_outputs(request, err))
        return false;
    for (struct reply_output *output = outputs; output < end; output++)
        if (!output->room.data)
            output->tensor.data = request->output_data[request_output_index(request, output)];
    return true;
}

static bool complete_inputs(struct request *request, struct error *err)
{
    if (!request_fetch_inputs(request, err))
        return false;
    const struct ports *ports = &request->version->ports;
    for (size_t i = 0; i < ports->n_inputs; i++) {
        const struct port *port = &ports->inputs[i];
        struct port_terms terms = ports_input_terms(ports, port);
        bool may_lack = terms.is_optional && !request->version->model; /* if no step misses it */
        if (request->inputs[terms.index].dtype == DTYPE_NONE && !may_lack)
            return error_set(err, ERROR_INVALID, "input '%s' (%s %s) is missing", port->name,
                             dtype_wire_name(port->dtype), shape_text(&port->shape).text);
    }
    if (!ports_check_batch(ports, request->inputs, err))
        return false;
    if (!request->has_complete_inputs)
        request->has_complete_inputs = copy_raw_inputs(request, false, err);
    return request->has_complete_inputs;
}

bool request_find_binding(struct request *request)
{
    struct error ignored; /* request_bind will meet it again */
    if (request_fetch_is_heavy(request) || !complete_inputs(request, &ignored))
        return false;
    if (request->version->model)
        request->binding = model_find_binding(request->version->model, request->inputs);
    return request->binding || !request->version->model;
}

bool request_bind(struct request *request, struct error *err)
{
    struct model *model = request->version->model;
    if (!request->binding) {
        if (!complete_inputs(request, err))
            return false;
        if (model && !(request->binding = model_bind(model, request->inputs, err)))
            return false;
    }
    if (request->reply.n_outputs == 0)
        request_want_all_outputs(request);
    return !request_knows_outputs(request) || prepare_outputs(request, err);
}

static bool allocate_delivery(struct request *request, size_t index, struct reply_output *output,
                              struct error *err)
{
    output->tensor.data = request_allocate_tensor(request, tensor_bytes(&output->tensor), err);
    request->output_data[index] = output->tensor.data;
    return output->tensor.data != NULL;
}

bool request_deliver(void *context, size_t output, const struct tensor *result, struct error *err)
{
    struct request *request = context;
    struct reply_output *wanted = request->wanted[output];
    if (!wanted)
        return true;
    wanted->tensor = (struct tensor){.dtype = result->dtype, .shape = result->shape};
    if (!show_shape(request, wanted, err))
        return false;
    if (wanted->room.data ? !place_in_room(request, wanted, err)
                          : !allocate_delivery(request, output, wanted, err))
        return false;
    if (tensor_bytes(result))
        memmove(wanted->tensor.data, result->data, tensor_bytes(result));
    return true;
}

struct tensor request_take_output(struct request *request, const struct reply_output *output,
                                  struct request *whole)
{
    request->output_data[request_output_index(request, output)] = NULL;
    request->charged_bytes -= tensor_bytes(&output->tensor);
    whole->charged_bytes += tensor_bytes(&output->tensor);
    return output->tensor;
}

bool request_give_output(struct request *request, struct reply_output *output,
                         const struct tensor *tensor, struct error *err)
{
    request->output_data[request_output_index(request, output)] = tensor->data;
    output->tensor = *tensor;
    return show_shape(request, output, err) &&
           (!output->room.data || place_in_room(request, output, err));
}

static void fill_rooms(const struct request *request)
{
    for (size_t i = 0; i < request->reply.n_outputs; i++) {
        const struct reply_output *output = &request->reply.outputs[i];
        const void *result =
            output->room.data ? request->output_data[request_output_index(request, output)] : NULL;
        if (result && result != output->tensor.data)
            memcpy(output->tensor.data, result, tensor_bytes(&output->tensor));
    }
}

static void note_delivery(const struct request *request)
{
    enum { FADING_PART = 16 }; /* one large reply is remembered over the next few dozen */
    size_t size_bytes = 1, before = request->version->delivered_bytes;
    for (size_t i = 0; i < request->reply.n_outputs; i++)
        if (!request->reply.outputs[i].room.data)
            size_bytes += tensor_bytes(&request->reply.outputs[i].tensor);
    request->version->delivered_bytes = MAX(size_bytes, before - before / FADING_PART);
}

void request_conclude(struct request *request)
{
    struct version *version = request->version;
    bool failed = request->reply.error.code != ERROR_NONE ||
                  !request_finish_outputs(request, &request->reply.error);
    if (failed)
        error_prefix(&request->reply.error, "model '%s'", version->name);
    else
        fill_rooms(request);
    if (!failed && !request_knows_outputs(request))
        note_delivery(request);

    uint64_t total_ns = clock_now_ns() - request->opened_ns;
    pthread_mutex_lock(&version->stats_lock);
    if (failed)
        stats_add_failure(&version->stats, total_ns, request->reply.error.code);
    else
        stats_add_success(&version->stats, total_ns, request->started_ns - request->queued_ns,
                          &request->times);
    pthread_mutex_unlock(&version->stats_lock);
}

void request_refuse(struct request *request, const struct error *err)
{
    request->reply.error = *err;
    request_conclude(request);
}
