#include "daemon/service/rehearsal.h"

#include <string.h>
#include <unistd.h>

#include "base/blob.h"
#include "base/half.h"
#include "daemon/service/likeness.h"

enum { MAX_INVENTED_BYTES = 64 << 20 };

/* Wider integers are indices or lengths as a rule, and few values of those are valid. */
static bool takes_any_value(enum dtype dtype)
{
    return dtype_is_float(dtype) || dtype_is_byte_integer(dtype);
}

/* Floats fall in (0, 1], where logarithms and roots are defined. */
static void fill_at_random(const struct tensor *tensor, uint64_t *state)
{
    for (size_t i = 0, count = shape_count(&tensor->shape); i < count; i++) {
        *state = *state * UINT64_C(6364136223846793005) + 1;
        double value = (double)((*state >> 48) + 1) / 65536;
        if (tensor->dtype == DTYPE_F32)
            ((float *)tensor->data)[i] = (float)value;
        else if (tensor->dtype == DTYPE_F64)
            ((double *)tensor->data)[i] = value;
        else if (tensor->dtype == DTYPE_F16)
            ((uint16_t *)tensor->data)[i] = half_from_double(value);
        else if (tensor->dtype == DTYPE_BF16)
            ((uint16_t *)tensor->data)[i] = bfloat_from_double(value);
        else
            ((uint8_t *)tensor->data)[i] = (uint8_t)(*state >> 56);
    }
}

static bool fill_from_file(const struct tensor *tensor, const struct warm_up_data *data,
                           struct error *err)
{
    uint64_t size_bytes;
    int fd = blob_open(data->path, &size_bytes, err);
    bool ok = fd >= 0 && blob_read_at(fd, 0, tensor->data, data->file_bytes, err);
    if (fd >= 0)
        close(fd);
    if (!ok)
        error_prefix(err, "%s", data->path);
    for (size_t at = data->file_bytes; ok && at < tensor_bytes(tensor); at += data->file_bytes)
        memcpy((char *)tensor->data + at, tensor->data, data->file_bytes);
    return ok;
}

static bool choose_shape(struct tensor *input, size_t *room_bytes, struct error *err)
{
    if (input->shape.rank > 0 && input->shape.dims[0] < 0)
        input->shape.dims[0] = 1;
    if (!shape_is_valid(&input->shape) || tensor_bytes(input) > *room_bytes)
        return error_set(err, ERROR_UNSUPPORTED, "no input of the shape %s is invented",
                         shape_text(&input->shape).text);
    *room_bytes -= tensor_bytes(input);
    return true;
}

struct request *rehearsal_invent(struct version *version, const struct warm_up *warm_up,
                                 struct budget *budget, uint64_t seed, struct error *err)
{
    OWNED(request) *request = request_new(version, budget, err);
    if (!request)
        return NULL;
    size_t room_bytes = warm_up ? SIZE_MAX : MAX_INVENTED_BYTES;
    for (size_t i = 0; i < version->info->n_inputs; i++) {
        const struct port *port = &version->info->inputs[i];
        struct tensor *input = &request->inputs[i];
        *input = (struct tensor){port->dtype, warm_up ? warm_up->shapes[i] : port->shape, NULL};
        if (!choose_shape(input, &room_bytes, err))
            return NULL;
        input->data = request_allocate(request, tensor_bytes(input), err);
        if (!input->data)
            return NULL;
        const struct warm_up_data *data = warm_up && warm_up->data ? &warm_up->data[i] : NULL;
        if (data && data->path) {
            request->has_raw_inputs = true;
            if (!fill_from_file(input, data, err))
                return NULL;
        } else if (takes_any_value(input->dtype) && !(data && data->is_zero)) {
            fill_at_random(input, &seed);
        }
    }
    if (!request_bind(request, err))
        return NULL;
    request->ticket = likeness_ticket(request);
    return MOVE(request);
}

enum merging rehearsal_try_merging(struct version *version, struct budget *budget,
                                   struct execution *execution, struct error *reason)
{
    for (size_t i = 0; i < version->info->n_inputs; i++)
        if (!takes_any_value(version->info->inputs[i].dtype))
            return MERGING_UNTRIED;
    OWNED(request) *first = rehearsal_invent(version, NULL, budget, 1, reason);
    OWNED(request) *second = rehearsal_invent(version, NULL, budget, 2, reason);
    if (!first || !second || !binding_can_merge(first->binding, second->binding))
        return MERGING_UNTRIED;
    struct batch batch = {.queue = &version->queue, .count = 2};
    list_init(&batch.tickets);
    list_append(&batch.tickets, &first->ticket.link);
    list_append(&batch.tickets, &second->ticket.link);
    enum merging verdict = batch_run_trial(&batch, execution, reason);
    staging_clear(execution->staging);
    return verdict;
}
