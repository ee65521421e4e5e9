#include "daemon/service/likeness.h"

/* Lengths up to this pad together. Beyond it a class ends at each power of two, so padding never
 * doubles a request. */
enum { SHORT_LENGTH = 16 };

/* The size that all padded inputs have on the padded axis, or 0 if the request is not to be padded.
 * Sizes of 0 and 1 are left alone, as operators broadcast them and reduce them in other ways. */
static size_t length_of(const struct request *request)
{
    const struct padding *padding = &request->version->settings.padding;
    int64_t length = 0;
    for (size_t i = 0; padding->axis && i < request->version->info->n_inputs; i++) {
        const struct shape *shape = &request->inputs[i].shape;
        if (!padding->inputs[i].is_padded)
            continue;
        if (shape->rank <= padding->axis || shape->dims[padding->axis] < 2 ||
            (length && shape->dims[padding->axis] != length))
            return 0;
        length = shape->dims[padding->axis];
    }
    return (size_t)length;
}

/* An input's shape with what may differ within a batch taken out. */
static struct shape outline(const struct request *request, size_t index, size_t length)
{
    const struct padding *padding = &request->version->settings.padding;
    struct shape shape = request->inputs[index].shape;
    shape.dims[0] = 0;
    if (length && padding->inputs[index].is_padded)
        shape.dims[padding->axis] = -__builtin_clzll(MAX(length, SHORT_LENGTH) - 1);
    return shape;
}

static uint64_t mix(uint64_t hash, int64_t value)
{
    hash = (hash ^ (uint64_t)value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

struct ticket likeness_ticket(const struct request *request)
{
    const struct binding_info *bound = binding_info(request->binding);
    struct ticket ticket = {
        .kind = UINT64_MAX,
        .rows = MAX(bound->rows, 1),
        .length = length_of(request),
        .mergeable = bound->mergeable,
    };
    double elements = 0;
    for (size_t i = 0; i < request->version->info->n_inputs; i++) {
        struct shape shape = outline(request, i, ticket.length);
        ticket.kind = mix(ticket.kind, shape.rank);
        for (int axis = 1; axis < shape.rank; axis++)
            ticket.kind = mix(ticket.kind, shape.dims[axis]);
        elements += (double)shape_count(&request->inputs[i].shape);
    }
    ticket.row_size = MAX(elements / (double)ticket.rows, 1);
    return ticket;
}

bool likeness_can_merge(const struct ticket *a, const struct ticket *b)
{
    const struct request *first = request_of_ticket(a), *second = request_of_ticket(b);
    if (a->length == b->length)
        return binding_can_merge(first->binding, second->binding);
    for (size_t i = 0; i < first->version->info->n_inputs; i++) {
        struct shape one = outline(first, i, a->length), other = outline(second, i, b->length);
        if (!shape_equal(&one, &other))
            return false;
    }
    return true;
}
