#include "engine/device/audit.h"

#include <math.h>
#include <string.h>

#include "base/real.h"

double precision_bound(enum precision precision)
{
    return precision == PRECISION_FP16 ? 1e-2 : precision == PRECISION_TF32 ? 3e-3 : 1e-4;
}

bool tensor_has_number(const struct tensor *tensor)
{
    for (size_t i = 0, count = shape_count(&tensor->shape); i < count; i++)
        if (!dtype_is_float(tensor->dtype) || !isnan(real_at(tensor, i)))
            return true;
    return false;
}

double tensor_difference(const struct tensor *got, const struct tensor *want,
                         enum precision precision)
{
    if (got->dtype != want->dtype || !shape_equal(&got->shape, &want->shape))
        return INFINITY;
    size_t count = shape_count(&want->shape);
    if (!count || memcmp(got->data, want->data, tensor_bytes(want)) == 0)
        return 0;
    if (!dtype_is_float(want->dtype))
        return INFINITY;

    double error = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        double x = real_at(got, i), y = real_at(want, i);
        if (isfinite(x) && isfinite(y)) {
            error += (x - y) * (x - y);
            norm += y * y;
        } else if (x != y && !(isnan(x) && isnan(y))) {
            return INFINITY;
        }
    }
    /* Below this the storage type has no relative precision left. */
    double least = precision == PRECISION_FP16 ? 0x1p-14 : 0x1p-100;
    return sqrt(error / MAX(norm, least * least * (double)count));
}

static bool make_room(struct audit *audit, struct tensor *tensor, struct error *err)
{
    char *memory = region_new(&audit->region, tensor_bytes(tensor) + MEM_ALIGNMENT, 1);
    if (!memory)
        return error_no_memory(err);
    tensor->data = memory + -(uintptr_t)memory % MEM_ALIGNMENT;
    return true;
}

/* `to` has the true type, and room. */
static bool read_back(struct audit *audit, const struct tensor *to, const struct tensor *from,
                      size_t row_stride, struct error *err)
{
    const struct cuda_module *module = audit->slot->gpu->module;
    size_t count = shape_count(&from->shape), size = dtype_size(from->dtype);
    if (!count)
        return true;
    size_t row = row_stride ? (size_t)from->shape.dims[from->shape.rank - 1] : count;
    size_t size_bytes = ((count / row - 1) * row_stride + row) * size;
    char *pinned = module->alloc_pinned(size_bytes, err);
    bool done = pinned &&
                module->download(audit->slot->queue, pinned, from->data, size_bytes, err) &&
                module->wait(audit->slot->queue, err);
    for (size_t i = 0; done && i < count; i++) {
        const void *element = pinned + (i / row * row_stride + i % row) * size;
        if (to->dtype == from->dtype)
            memcpy((char *)to->data + i * size, element, size);
        else
            ((float *)to->data)[i] = half_to_float(*(const uint16_t *)element);
    }
    module->free_pinned(pinned);
    return done;
}

/* A Concat whose parts were written in place has no dense inputs to read. */
static bool has_nested_parts(const struct node *node, const struct tensor *operands)
{
    const struct tensor *whole = &operands[node->n_inputs];
    for (size_t i = 0; node->op == &op_concat && i < node->n_inputs; i++)
        if ((uintptr_t)operands[i].data - (uintptr_t)whole->data < tensor_bytes(whole))
            return true;
    return false;
}

static bool predict(struct audit *audit, const struct gpu_step *step, const struct tensor *operands,
                    struct error *err)
{
    const struct node *node = step->instruction->node;
    size_t count = node->n_inputs + node->n_outputs;
    struct tensor *expected = region_copy(&audit->region, operands, count, sizeof *operands);
    if (!expected)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        bool is_input = i < node->n_inputs;
        const struct value *value = is_input ? node->inputs[i] : node->outputs[i - node->n_inputs];
        if (!value || (is_input && op_input_in(site_host_inputs(step->site, node), i)))
            continue;
        expected[i].dtype = value->type.dtype;
        if (value->is_constant)
            expected[i].data = value_data(value);
        else if (!make_room(audit, &expected[i], err) ||
                 (is_input && !read_back(audit, &expected[i], &operands[i], 0, err)))
            return false;
    }
    audit->expected = expected;
    return evaluator_run(&audit->evaluator, node, expected, err);
}

static bool judge(struct audit *audit, const struct gpu_step *step, const struct tensor *operands,
                  struct error *err)
{
    const struct node *node = step->instruction->node;
    enum precision precision = site_precision(step->site, audit->precision);
    for (size_t i = node->n_inputs; i < node->n_inputs + node->n_outputs; i++) {
        struct tensor got = audit->expected[i];
        if (!make_room(audit, &got, err) ||
            !read_back(audit, &got, &operands[i], step->out_row_stride, err))
            return false;
        double difference = tensor_difference(&got, &audit->expected[i], precision);
        if (difference > precision_bound(precision))
            return error_set(err, ERROR_INTERNAL, "from the same inputs, it differs by %.2g",
                             difference);
    }
    return true;
}

static bool see(struct step_watcher *watcher, const struct gpu_step *step,
                const struct tensor *operands, bool has_run, struct error *err)
{
    struct audit *audit = CONTAINER_OF(watcher, struct audit, watcher);
    if (has_run)
        return !audit->expected || judge(audit, step, operands, err);
    region_clear(&audit->region);
    audit->expected = NULL;
    return step->site->kind != SITE_GPU || has_nested_parts(step->instruction->node, operands) ||
           predict(audit, step, operands, err);
}

void audit_init(struct audit *audit, struct gpu_slot *slot, const struct kernels *kernels,
                enum precision precision)
{
    *audit = (struct audit){{see}, slot, precision, .evaluator.kernels = kernels};
}

void audit_clear(struct audit *audit)
{
    evaluator_clear(&audit->evaluator);
    region_clear(&audit->region);
}
