#include "daemon/service/merge.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "base/mem.h"
#include "base/real.h"

typedef struct tensor (*tensor_getter)(const struct request *request, size_t index);

static struct tensor input_of(const struct request *request, size_t index)
{
    return request->inputs[index];
}

static struct tensor output_of(const struct request *request, size_t index)
{
    struct tensor output = binding_info(request->binding)->outputs[index];
    output.data = request->output_data[index];
    return output;
}

/* An axis follows the padded one if each member has its own length there. Any other way to depend
 * on the length, such as by a stride, need not leave the member's own elements in front. */
static bool join_axis(const struct batch *batch, tensor_getter get, size_t index, int axis,
                      int64_t *size)
{
    bool is_even = true, follows = batch->n_padded > 0;
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets) {
        int64_t own = get(request_of_ticket(ticket), index).shape.dims[axis];
        is_even &= own == *size;
        follows &= own == (int64_t)ticket->length;
    }
    if (follows)
        *size = (int64_t)batch->longest;
    return is_even || follows;
}

/* The members' tensors end to end, without data. */
static bool join_shapes(const struct batch *batch, tensor_getter get, size_t index,
                        struct tensor *joined)
{
    *joined = get(request_of_ticket(ticket_of(batch->tickets.next)), index);
    joined->data = NULL;
    joined->shape.dims[0] = 0;
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets) {
        struct shape part = get(request_of_ticket(ticket), index).shape;
        if (part.rank == 0 || part.rank != joined->shape.rank ||
            !checked_add(joined->shape.dims[0], part.dims[0], &joined->shape.dims[0]))
            return false;
    }
    for (int axis = 1; axis < joined->shape.rank; axis++)
        if (!join_axis(batch, get, index, axis, &joined->shape.dims[axis]))
            return false;
    return shape_is_valid(&joined->shape);
}

static bool refuse_output(const struct batch *batch, size_t index, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     batch->n_padded ? "output '%s' cannot be cut back to each request's length"
                                     : "output '%s' cannot be split by row",
                     version_of_batch(batch)->info->outputs[index].name);
}

static bool plan_tensors(struct merge *merge, struct staging *staging, struct error *err)
{
    const struct model_info *info = version_of_batch(merge->batch)->info;
    for (size_t i = 0; i < info->n_inputs; i++)
        if (!join_shapes(merge->batch, input_of, i, &merge->inputs[i]))
            return error_set(err, ERROR_INVALID, "input '%s' cannot be joined by row",
                             info->inputs[i].name);
    for (size_t i = 0; i < info->n_outputs; i++)
        if (!join_shapes(merge->batch, output_of, i, &merge->outputs[i]))
            return refuse_output(merge->batch, i, err);
    if (!staging_place(staging, merge->inputs, info->n_inputs + info->n_outputs, err))
        return false;
    for (size_t i = 0; i < info->n_outputs; i++)
        merge->output_data[i] = merge->outputs[i].data;
    return true;
}

/* The rows of `joined` that a member with such a tensor has, from `*next` on. */
static struct tensor take_part(const struct tensor *joined, const struct tensor *own, char **next)
{
    struct tensor part = {joined->dtype, joined->shape, *next};
    part.shape.dims[0] = own->shape.dims[0];
    *next += tensor_bytes(&part);
    return part;
}

/* `own` falls into runs, each all of it from `axis` on. Where one begins in a larger shape. */
static size_t offset_in(const struct shape *larger, const struct shape *own, int axis, size_t run)
{
    size_t offset = 0, stride = shape_span(larger, axis, larger->rank);
    while (axis-- > 0) {
        offset += run % (size_t)own->dims[axis] * stride;
        run /= (size_t)own->dims[axis];
        stride *= (size_t)larger->dims[axis];
    }
    return offset;
}

/* Copies the elements that `own` has, between it and a part that may be longer on some axes. The
 * two may start at the same address if the copy is to `own`. */
static void copy_common(const struct tensor *own, const struct tensor *part, bool is_to_part)
{
    if (tensor_bytes(own) == 0)
        return;
    int axis = own->shape.rank - 1;
    while (axis > 0 && own->shape.dims[axis] == part->shape.dims[axis])
        axis--;
    size_t element_bytes = dtype_size(own->dtype);
    size_t run_bytes = shape_span(&own->shape, axis, own->shape.rank) * element_bytes;
    for (size_t run = 0, runs = shape_span(&own->shape, 0, axis); run < runs; run++) {
        char *in_own = (char *)own->data + run * run_bytes;
        char *in_part =
            (char *)part->data + offset_in(&part->shape, &own->shape, axis, run) * element_bytes;
        memmove(is_to_part ? in_part : in_own, is_to_part ? in_own : in_part, run_bytes);
    }
}

static void join_input(const struct merge *merge, size_t index)
{
    const struct padding *padding = &version_of_batch(merge->batch)->settings.padding;
    char *next = merge->inputs[index].data;
    LIST_FOR_EACH (ticket, struct ticket, link, &merge->batch->tickets) {
        const struct tensor *own = &request_of_ticket(ticket)->inputs[index];
        struct tensor part = take_part(&merge->inputs[index], own, &next);
        size_t element_bytes = dtype_size(part.dtype);
        if (tensor_bytes(own) < tensor_bytes(&part))
            for (char *at = part.data; at < next; at += element_bytes)
                memcpy(at, padding->inputs[index].fill, element_bytes);
        copy_common(own, &part, true);
    }
}

bool merge_join(struct merge *merge, const struct batch *batch, struct staging *staging,
                struct error *err)
{
    const struct version *version = version_of_batch(batch);
    const struct model_info *info = version->info;
    merge->batch = batch;
    merge->inputs = mem_new(info->n_inputs + info->n_outputs, sizeof *merge->inputs);
    merge->output_data = mem_new(info->n_outputs, sizeof *merge->output_data);
    if (!merge->inputs || !merge->output_data)
        return error_no_memory(err);
    merge->outputs = merge->inputs + info->n_inputs;
    if (!plan_tensors(merge, staging, err))
        return false;

    for (size_t i = 0; i < info->n_inputs; i++)
        join_input(merge, i);
    merge->binding = model_bind(version->model, merge->inputs, err);
    if (!merge->binding)
        return false;
    for (size_t i = 0; i < info->n_outputs; i++)
        if (!shape_equal(&merge->outputs[i].shape, &binding_info(merge->binding)->outputs[i].shape))
            return refuse_output(batch, i, err);
    return true;
}

void merge_split(const struct merge *merge)
{
    for (size_t i = 0; i < version_of_batch(merge->batch)->info->n_outputs; i++) {
        char *next = merge->outputs[i].data;
        LIST_FOR_EACH (ticket, struct ticket, link, &merge->batch->tickets) {
            struct tensor own = output_of(request_of_ticket(ticket), i);
            struct tensor part = take_part(&merge->outputs[i], &own, &next);
            copy_common(&own, &part, false);
        }
    }
}

static bool part_agrees(const struct tensor *own, const struct tensor *merged, double tolerance)
{
    if (!dtype_is_float(own->dtype))
        return memcmp(own->data, merged->data, tensor_bytes(own)) == 0;
    double largest = 0, worst = 0;
    for (size_t i = 0, count = shape_count(&own->shape); i < count; i++) {
        double alone = real_at(own, i), together = real_at(merged, i);
        if (isfinite(alone) && isfinite(together)) {
            largest = fmax(largest, fabs(alone));
            worst = fmax(worst, fabs(alone - together));
        } else if (alone != together && !(isnan(alone) && isnan(together))) {
            return false;
        }
    }
    double rounding_step = own->dtype == DTYPE_BF16  ? 0x1p-7
                           : own->dtype == DTYPE_F16 ? 0x1p-10
                                                     : 0;
    return worst <= fmax(tolerance, rounding_step) * largest;
}

bool merge_agrees(const struct merge *merge, double tolerance, struct error *err)
{
    const struct model_info *info = version_of_batch(merge->batch)->info;
    for (size_t i = 0; i < info->n_outputs; i++) {
        char *next = merge->outputs[i].data;
        LIST_FOR_EACH (ticket, struct ticket, link, &merge->batch->tickets) {
            struct tensor own = output_of(request_of_ticket(ticket), i);
            struct tensor part = take_part(&merge->outputs[i], &own, &next);
            struct tensor trimmed = {own.dtype, own.shape, part.data};
            copy_common(&trimmed, &part, false);
            if (!part_agrees(&own, &trimmed, tolerance))
                return error_set(err, ERROR_INVALID, "output '%s' changes when requests %s",
                                 info->outputs[i].name,
                                 merge->batch->n_padded ? "are padded" : "merge");
        }
    }
    return true;
}

void merge_clear(struct merge *merge)
{
    binding_free(merge->binding);
    mem_free(merge->output_data);
    mem_free(merge->inputs);
    *merge = (struct merge){0};
}
