#include "client/lib/reply.h"

#include <stdlib.h>
#include <string.h>

void reply_free(struct reply *reply)
{
    while (reply) {
        struct reply *next = reply->next;
        free(reply->bytes);
        free(reply->inputs);
        free(reply->entries);
        free(reply->findings);
        free(reply);
        reply = next;
    }
}

bool reply_reserve(struct reply *reply, size_t capacity)
{
    if (capacity <= reply->capacity)
        return true;
    uint8_t *bytes = aligned_alloc(FRAME_ALIGNMENT, round_up(capacity, FRAME_ALIGNMENT));
    if (!bytes)
        return false;
    if (reply->size)
        memcpy(bytes, reply->bytes, reply->size);
    free(reply->bytes);
    reply->bytes = bytes;
    reply->capacity = capacity;
    return true;
}

static bool is_port_shape(const struct shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < -1)
            return false;
    return true;
}

static bool read_tensors(const struct frame *frame, enum field_tag tag,
                         struct inferd_tensor *tensors, size_t count, struct error *err)
{
    for (size_t i = 0, cursor = 0; i < count; i++) {
        struct frame_tensor *wire = &tensors[i].wire;
        /* The parser checks the elements of typed tensors only. */
        if (!frame_next_tensor(frame, tag, &cursor, wire) || wire->dtype == DTYPE_NONE ||
            !is_port_shape(&wire->shape))
            return error_set(err, ERROR_PROTOCOL, "a tensor lacks a type or a shape");
        tensors[i].data = NULL;
        if (frame->type != FRAME_INFER)
            wire->size_bytes = 0;
        else if (!wire->region)
            tensors[i].data = frame->head + frame->head_bytes + wire->offset;
    }
    return true;
}

static bool index_tensors(struct reply *reply, struct error *err)
{
    const struct frame *frame = &reply->frame;
    size_t count = frame->n_inputs + frame->n_outputs;
    if (count == 0)
        return true;
    if (count > reply->tensor_capacity) {
        struct inferd_tensor *tensors = reallocarray(reply->inputs, count, sizeof *tensors);
        if (!tensors)
            return error_no_memory(err);
        reply->inputs = tensors;
        reply->tensor_capacity = count;
    }
    reply->outputs = reply->inputs + frame->n_inputs;
    return read_tensors(frame, FIELD_INPUT, reply->inputs, frame->n_inputs, err) &&
           read_tensors(frame, FIELD_OUTPUT, reply->outputs, frame->n_outputs, err);
}

static bool index_entries(struct reply *reply, struct error *err)
{
    size_t count = reply->frame.n_entries;
    if (count == 0)
        return true;
    struct frame_entry *entries = reallocarray(reply->entries, count, sizeof *entries);
    if (!entries)
        return error_no_memory(err);
    reply->entries = entries;
    for (size_t i = 0, cursor = 0; i < count; i++)
        frame_next_entry(&reply->frame, &cursor, &entries[i]);
    return true;
}

static bool index_findings(struct reply *reply, struct error *err)
{
    size_t count = reply->frame.n_findings;
    if (count > reply->finding_capacity) {
        struct inferd_finding *findings = reallocarray(reply->findings, count, sizeof *findings);
        if (!findings)
            return error_no_memory(err);
        reply->findings = findings;
        reply->finding_capacity = count;
    }
    for (size_t i = 0, cursor = 0; i < count; i++)
        frame_next_finding(&reply->frame, &cursor, &reply->findings[i].wire);
    return true;
}

bool reply_parse(struct reply *reply, struct error *err)
{
    if (frame_parse(reply->bytes, reply->size, &reply->frame, err) != FRAME_PARSED) {
        err->code = ERROR_PROTOCOL;
        return false;
    }
    return index_tensors(reply, err) && index_entries(reply, err) && index_findings(reply, err);
}

void reply_get_error(const struct reply *reply, struct error *err)
{
    uint64_t code = reply->frame.numbers[FIELD_CODE];
    const char *message = frame_text(&reply->frame, FIELD_MESSAGE);
    error_record(err, code && code < INFERD_DISCONNECTED ? (enum error_code)code : ERROR_PROTOCOL,
                 "%s", message && *message ? message : "the daemon gave no reason");
}

const char *inferd_tensor_name(const struct inferd_tensor *tensor)
{
    return tensor->wire.name;
}

enum inferd_type inferd_tensor_type(const struct inferd_tensor *tensor)
{
    return (enum inferd_type)tensor->wire.dtype;
}

int inferd_tensor_rank(const struct inferd_tensor *tensor)
{
    return tensor->wire.shape.rank;
}

const int64_t *inferd_tensor_shape(const struct inferd_tensor *tensor)
{
    return tensor->wire.shape.dims;
}

const void *inferd_tensor_data(const struct inferd_tensor *tensor)
{
    return tensor->data;
}

size_t inferd_tensor_bytes(const struct inferd_tensor *tensor)
{
    return (size_t)tensor->wire.size_bytes;
}

uint64_t inferd_finding_index(const struct inferd_finding *finding)
{
    return finding->wire.index;
}

const char *inferd_finding_label(const struct inferd_finding *finding)
{
    return finding->wire.label;
}

float inferd_finding_score(const struct inferd_finding *finding)
{
    return finding->wire.score;
}

const float *inferd_finding_box(const struct inferd_finding *finding)
{
    return finding->wire.box;
}
