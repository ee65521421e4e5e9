#include "daemon/service/request.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"

struct request *request_new(struct version *version, struct budget *budget, struct error *err)
{
    size_t n_inputs = version->info->n_inputs, n_outputs = version->info->n_outputs;
    struct request *request =
        mem_new(1, sizeof *request + n_inputs * sizeof(struct tensor) +
                       n_outputs * (sizeof(struct reply_output) + 2 * sizeof(void *)));
    if (!request) {
        error_no_memory(err);
        return NULL;
    }
    request->inputs = (struct tensor *)(request + 1);
    request->reply.outputs = (struct reply_output *)(request->inputs + n_inputs);
    request->output_data = (void **)(request->reply.outputs + n_outputs);
    request->wanted = (struct reply_output **)(request->output_data + n_outputs);
    request->version = version_retain(version);
    request->budget = budget;
    request->opened_ns = clock_now_ns();
    return request;
}

bool request_knows_outputs(const struct request *request)
{
    return request->binding && binding_info(request->binding)->outputs;
}

void request_free(struct request *request)
{
    if (!request || request->is_abandoned)
        return;
    bool owns_each = request->is_step || !request_knows_outputs(request);
    for (size_t i = 0; owns_each && i < request->version->info->n_outputs; i++)
        mem_free(request->output_data[i]);
    mem_free(request->output_memory);
    for (size_t i = 0; request->sources && i < request->version->info->n_inputs; i++) {
        shm_span_clear(&request->sources[i].shared);
        mem_free(request->sources[i].memory);
    }
    for (size_t i = 0; i < request->reply.n_outputs; i++)
        shm_span_clear(&request->reply.outputs[i].shared);
    region_clear(&request->copies);
    budget_refund(request->budget, request->charged_bytes);
    binding_free(request->binding);
    version_free(request->version);
    mem_free(request);
}

static bool refuse_name(const char *role, const char *name, const struct port *ports, size_t count,
                        struct error *err)
{
    return error_set(err, ERROR_INVALID, "unknown %s '%.200s'; the model has %s", role, name,
                     ports_names(ports, count).text);
}

const struct port *request_find_input(const struct request *request, const char *name,
                                      struct error *err)
{
    const struct ports *ports = &request->version->ports;
    const struct port *port = port_map_get(&request->version->inputs, name);
    if (!port)
        refuse_name("input", name, ports->inputs, ports->n_inputs, err);
    return port;
}

bool request_set_input(struct request *request, const char *name, const struct tensor *tensor,
                       struct error *err)
{
    const struct ports *ports = &request->version->ports;
    const struct port *port = request_find_input(request, name, err);
    if (!port)
        return false;
    struct tensor *input = &request->inputs[ports_input_terms(ports, port).index];
    if (input->dtype != DTYPE_NONE)
        return error_set(err, ERROR_INVALID, "input '%s' is given more than once", name);
    if (tensor->dtype != port->dtype)
        return error_set(err, ERROR_INVALID, "input '%s' has datatype %s, but the model takes %s",
                         name, dtype_wire_name(tensor->dtype), dtype_wire_name(port->dtype));
    *input = *tensor;
    return ports_take_input(ports, port, &input->shape, err);
}

static struct reply_output *add_output(struct request *request, const struct port *port,
                                       const char *name)
{
    struct reply_output *output = &request->reply.outputs[request->reply.n_outputs++];
    output->port = port;
    output->name = name;
    request->wanted[request_output_index(request, output)] = output;
    return output;
}

void request_want_all_outputs(struct request *request)
{
    const struct ports *ports = &request->version->ports;
    for (size_t i = 0; i < ports->n_outputs; i++)
        add_output(request, &ports->outputs[i], ports->outputs[i].name);
}

void request_want_outputs_of(struct request *request, const struct request *whole)
{
    for (size_t i = 0; i < whole->reply.n_outputs; i++) {
        const struct reply_output *output = &whole->reply.outputs[i];
        *add_output(request, output->port, output->name) = *output;
    }
}

bool request_want_output(struct request *request, const char *name, struct error *err)
{
    const struct ports *ports = &request->version->ports;
    const struct port *port = port_map_get(&request->version->outputs, name);
    if (!port)
        return refuse_name("output", name, ports->outputs, ports->n_outputs, err);
    if (request->wanted[ports_output_terms(ports, port).index])
        return error_set(err, ERROR_INVALID, "output '%s' is given more than once", name);
    add_output(request, port, strcmp(name, port->name) == 0 ? port->name : port->alias);
    return true;
}

static bool overlaps(struct room room, const void *data, size_t size_bytes)
{
    uintptr_t start = (uintptr_t)room.data, other = (uintptr_t)data;
    return MAX(start, other) < MIN(start + room.size_bytes, other + size_bytes);
}

bool request_want_output_in(struct request *request, const char *name, struct room room,
                            struct error *err)
{
    if (!request_want_output(request, name, err))
        return false;
    const struct model_info *info = request->version->info;
    struct reply_output *own = &request->reply.outputs[request->reply.n_outputs - 1];
    size_t element_bytes = dtype_size(own->port->dtype);
    if ((uintptr_t)room.data % element_bytes)
        return error_set(err, ERROR_INVALID, "the room for output '%s' is not aligned to %zu bytes",
                         name, element_bytes);
    for (size_t i = 0; i < info->n_inputs; i++)
        if (overlaps(room, request->inputs[i].data, tensor_bytes(&request->inputs[i])))
            return error_set(err, ERROR_INVALID, "the room for output '%s' overlaps input '%s'",
                             name, info->inputs[i].name);
    for (const struct reply_output *other = request->reply.outputs; other < own; other++)
        if (overlaps(room, other->room.data, other->room.size_bytes))
            return error_set(err, ERROR_INVALID, "the rooms for outputs '%s' and '%s' overlap",
                             other->name, name);
    own->room = room;
    return true;
}

bool request_charge(struct request *request, size_t size_bytes, struct error *err)
{
    if (!budget_charge(request->budget, size_bytes, err))
        return false;
    request->charged_bytes += size_bytes;
    return true;
}

void *request_allocate(struct request *request, size_t size_bytes, struct error *err)
{
    if (!request_charge(request, size_bytes, err))
        return NULL;
    void *memory = region_new(&request->copies, size_bytes, 1);
    if (!memory)
        error_no_memory(err);
    return memory;
}

void *request_allocate_tensor(struct request *request, size_t size_bytes, struct error *err)
{
    if (!request_charge(request, size_bytes, err))
        return NULL;
    void *memory = mem_aligned(size_bytes);
    if (!memory)
        error_no_memory(err);
    return memory;
}

size_t request_output_index(const struct request *request, const struct reply_output *output)
{
    return ports_output_terms(&request->version->ports, output->port).index;
}
