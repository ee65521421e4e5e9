#include "client/lib/call.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"

/* Finds whether the port's memory lies wholly in a region. */
static bool locate(const struct inferd_client *client, struct port *port)
{
    port->wire.region = 0;
    port->wire.offset = 0;
    if (port->memory_bytes == 0 || port->is_image || list_is_empty(&client->regions) ||
        !client_shares_memory(client))
        return false;
    LIST_FOR_EACH (region, struct inferd_region, link, &client->regions) {
        uintptr_t offset = (uintptr_t)port->memory - (uintptr_t)region->data;
        if (offset < region->size_bytes && port->memory_bytes <= region->size_bytes - offset) {
            port->wire.region = region->number;
            port->wire.offset = offset;
            return true;
        }
    }
    return false;
}

static void locate_ports(struct inferd_request *request)
{
    bool reads_regions = false;
    for (size_t i = 0; i < request->inputs.count; i++)
        reads_regions |= locate(request->client, &request->inputs.items[i]);
    request->writes_regions = false;
    for (size_t i = 0; i < request->outputs.count; i++) {
        struct port *output = &request->outputs.items[i];
        bool is_shared = locate(request->client, output);
        output->wire.size_bytes = is_shared ? output->memory_bytes : 0;
        output->filled_bytes = 0;
        request->writes_regions |= is_shared;
    }
    request->parcel.uses_regions = reads_regions || request->writes_regions;
}

static bool write_head(const struct inferd_request *request, struct frame_writer *writer)
{
    const uint64_t *options = request->options;
    bool is_stream = options[INFERD_OPTION_STREAM];
    *writer = (struct frame_writer){.bytes = request->head, .capacity = request->head_capacity};
    frame_begin(writer);
    frame_put_text(writer, FIELD_MODEL, request->model);
    frame_put_number(writer, FIELD_MODEL_VERSION, options[INFERD_OPTION_MODEL_VERSION]);
    frame_put_number(writer, FIELD_PRIORITY, options[INFERD_OPTION_PRIORITY]);
    frame_put_number(writer, FIELD_FEED, options[INFERD_OPTION_FEED]);
    if (is_stream)
        frame_put_number(writer, FIELD_ROWS, options[INFERD_OPTION_PIECE_ROWS]);
    frame_put_number(writer, FIELD_TOP, options[INFERD_OPTION_TOP]);
    frame_put_number(writer, FIELD_THRESHOLD_PPM, options[INFERD_OPTION_THRESHOLD_PPM]);
    bool runs_model = request->type == FRAME_INFER || frame_asks_about_image(request->type);
    if (runs_model && request->timeout_ms >= 0)
        frame_put_number(writer, FIELD_TIMEOUT_US, MAX((uint64_t)request->timeout_ms * 1000, 1));
    for (size_t i = 0; i < request->inputs.count; i++) {
        const struct port *input = &request->inputs.items[i];
        frame_put_tensor(writer, input->is_image ? FIELD_IMAGE : FIELD_INPUT, &input->wire);
    }
    for (size_t i = 0; i < request->outputs.count; i++)
        frame_put_tensor(writer, FIELD_OUTPUT, &request->outputs.items[i].wire);
    return frame_end(writer, request->type, is_stream ? FRAME_STREAM : 0, request->id);
}

static bool add_part(struct parcel *parcel, const void *bytes, size_t size)
{
    if (size)
        parcel->parts[parcel->n_parts++] = (struct iovec){(void *)bytes, size};
    return checked_add(parcel->size_bytes, size, &parcel->size_bytes);
}

static bool list_parts(struct inferd_request *request, size_t head_bytes, struct error *err)
{
    static const char zeros[FRAME_ALIGNMENT];
    struct parcel *parcel = &request->parcel;
    size_t most = 1 + 2 * request->inputs.count;
    if (most > request->parts_capacity) {
        struct iovec *parts = reallocarray(parcel->parts, most, sizeof *parts);
        if (!parts)
            return error_no_memory(err);
        parcel->parts = parts;
        request->parts_capacity = most;
    }

    parcel->n_parts = parcel->size_bytes = 0;
    bool fits = add_part(parcel, request->head, head_bytes);
    for (size_t i = 0; fits && i < request->inputs.count; i++) {
        const struct port *input = &request->inputs.items[i];
        if (!input->wire.region)
            fits = add_part(parcel, input->memory, input->memory_bytes) &&
                   add_part(parcel, zeros, frame_padding(input->memory_bytes));
    }
    return fits || error_set(err, ERROR_TOO_LARGE, "the inputs are larger than any memory");
}

bool call_encode(struct inferd_request *request, struct error *err)
{
    struct frame_writer writer;
    locate_ports(request);
    request->next_row = 0;
    while (!write_head(request, &writer)) {
        if (writer.head_bytes > FRAME_MAX_CALL_HEAD)
            return error_set(err, ERROR_TOO_LARGE, "the names and shapes take over %d bytes",
                             FRAME_MAX_CALL_HEAD);
        void *head = realloc(request->head, writer.head_bytes);
        if (!head)
            return error_no_memory(err);
        request->head = head;
        request->head_capacity = writer.head_bytes;
    }
    return list_parts(request, writer.head_bytes, err);
}

static bool place_shared(const struct port *port, struct inferd_tensor *output, struct error *err)
{
    const struct frame_tensor *wire = &output->wire;
    uint64_t offset = wire->offset - port->wire.offset;
    if (wire->region != port->wire.region || wire->offset < port->wire.offset ||
        offset > port->memory_bytes || wire->size_bytes > port->memory_bytes - offset ||
        wire->offset % dtype_size(wire->dtype))
        return error_set(err, ERROR_PROTOCOL, "output '%s' lies outside its room", wire->name);
    output->data = (char *)port->memory + offset;
    return true;
}

static bool place_by_copy(struct port *port, struct inferd_tensor *output, struct error *err)
{
    const struct frame_tensor *wire = &output->wire;
    if (wire->size_bytes > port->memory_bytes - port->filled_bytes)
        return error_set(err, ERROR_TOO_LARGE,
                         "output '%s' needs %" PRIu64 " bytes, but has room for %zu", wire->name,
                         port->filled_bytes + wire->size_bytes, port->memory_bytes);
    output->data =
        memcpy((char *)port->memory + port->filled_bytes, output->data, (size_t)wire->size_bytes);
    port->filled_bytes += (size_t)wire->size_bytes;
    return true;
}

static bool place_outputs(struct inferd_request *request, struct reply *reply, struct error *err)
{
    size_t n_asked = request->outputs.count;
    if (n_asked && reply->frame.n_outputs != n_asked)
        return error_set(err, ERROR_PROTOCOL, "a reply has %zu outputs, not %zu",
                         reply->frame.n_outputs, n_asked);
    for (size_t i = 0; i < reply->frame.n_outputs; i++) {
        struct port none = {0}, *port = n_asked ? &request->outputs.items[i] : &none;
        struct inferd_tensor *output = &reply->outputs[i];
        if (output->wire.region ? !place_shared(port, output, err)
                                : port->memory && !place_by_copy(port, output, err))
            return false;
    }
    return true;
}

/* A caller will index its own arrays by these numbers. */
static bool check_piece(struct inferd_request *request, const struct frame *frame,
                        struct error *err)
{
    uint64_t first = frame->numbers[FIELD_FIRST_ROW], rows = frame->numbers[FIELD_ROWS], most = 1;
    for (size_t i = 0; i < request->inputs.count; i++) {
        const struct shape *shape = &request->inputs.items[i].wire.shape;
        if (shape->rank > 0)
            most = MAX(most, (uint64_t)shape->dims[0]);
    }
    bool is_last = !(frame->flags & FRAME_MORE);
    if (first != request->next_row || rows > most - first || (!is_last && rows == 0) ||
        is_last != (first + rows == frame->numbers[FIELD_TOTAL_ROWS]))
        return error_set(err, ERROR_PROTOCOL, "the pieces of a stream do not fit together");
    request->next_row += rows;
    return true;
}

bool call_accept(struct inferd_request *request, struct reply *reply, struct error *err)
{
    const struct frame *frame = &reply->frame;
    bool is_stream = request->options[INFERD_OPTION_STREAM];
    if (frame->type != request->type || (frame->flags & FRAME_MORE && !is_stream) ||
        request->parcel.sent_bytes == 0)
        return error_set(err, ERROR_PROTOCOL, "a reply of type %d does not suit its call",
                         frame->type);
    return request->type != FRAME_INFER ||
           ((!is_stream || check_piece(request, frame, err)) && place_outputs(request, reply, err));
}

static bool uses_region(const struct ports *ports, const struct inferd_region *region)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i].wire.region == region->number)
            return true;
    return false;
}

const struct error *call_region_refusal(const struct inferd_request *request)
{
    LIST_FOR_EACH (region, struct inferd_region, link, &request->client->regions)
        if (region->refusal.code &&
            (uses_region(&request->inputs, region) || uses_region(&request->outputs, region)))
            return &region->refusal;
    return NULL;
}
