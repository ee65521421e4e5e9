#include "daemon/util/sample.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/half.h"
#include "base/mem.h"

#define MAX_INPUT_BYTES ((size_t)2 << 30)
enum { SMALL_INPUT_BYTES = 4096 }; /* ample for one that holds a shape, axes or lengths */

/* "1,3,224,224"; an empty text is a scalar. */
static bool parse_sizes(const char *text, struct shape *shape)
{
    for (shape->rank = 0; *text;) {
        if (shape->rank == MAX_RANK || !isdigit((unsigned char)*text))
            return false;
        char *end;
        shape->dims[shape->rank++] = strtoll(text, &end, 10);
        text = end + (end[0] == ',' && end[1]);
    }
    return shape_is_valid(shape);
}

static bool apply_shape(struct sample *sample, const char *setting, struct error *err)
{
    const char *equals = strrchr(setting, '='); /* the last, as a name may have one too */
    struct shape shape;
    if (!equals || !parse_sizes(equals + 1, &shape))
        return error_set(err, ERROR_INVALID, "--shape %s: expected the form NAME=1,3,224,224",
                         setting);

    size_t length = (size_t)(equals - setting);
    SCOPED(buffer) names = {0};
    for (size_t i = 0; i < sample->info->n_inputs; i++) {
        const struct port *port = &sample->info->inputs[i];
        buffer_printf(&names, "%s'%s'", i ? ", " : "", port->name);
        if (strlen(port->name) != length || memcmp(port->name, setting, length) != 0)
            continue;
        if (sample->inputs[i].dtype != DTYPE_NONE)
            return error_set(err, ERROR_INVALID, "--shape is given twice for '%s'", port->name);
        sample->inputs[i] = (struct tensor){port->dtype, shape, NULL};
        return true;
    }
    return error_set(err, ERROR_INVALID, "--shape %s: no such input; the model has %s", setting,
                     names.data ? names.data : "none");
}

static bool apply_own_shape(struct tensor *input, const struct port *port, struct error *err)
{
    *input = (struct tensor){port->dtype, port->shape, NULL};
    if (input->shape.rank > 0 && input->shape.dims[0] < 0)
        input->shape.dims[0] = 1;
    if (shape_is_valid(&input->shape))
        return true;
    return error_set(
        err, ERROR_INVALID,
        "input '%s' has the varying shape %s: choose one with --shape %s=SIZE,SIZE,...", port->name,
        shape_text(&port->shape).text, port->name);
}

/* Floats and bytes vary. Other integers are mostly indices, masks or lengths, so they are 1. */
static void fill(const struct tensor *tensor)
{
    size_t count = shape_count(&tensor->shape), size = dtype_size(tensor->dtype);
    for (size_t i = 0; i < count; i++) {
        uint8_t noise = (uint8_t)((uint32_t)i * 2654435761U >> 24);
        double real = (noise + 1) / 256.0;
        union {
            uint64_t integer;
            float f32;
            double f64;
        } element = {.integer = dtype_is_byte_integer(tensor->dtype) ? noise : 1};
        if (tensor->dtype == DTYPE_F32)
            element.f32 = (float)real;
        else if (tensor->dtype == DTYPE_F64)
            element.f64 = real;
        else if (tensor->dtype == DTYPE_F16)
            element.integer = half_from_double(real);
        else if (tensor->dtype == DTYPE_BF16)
            element.integer = bfloat_from_double(real);
        memcpy((char *)tensor->data + i * size, &element, size);
    }
}

static bool make_inputs(struct sample *sample, struct model *model, struct error *err)
{
    sample->info = model_info(model);
    sample->inputs = mem_new(sample->info->n_inputs, sizeof *sample->inputs);
    return sample->inputs || error_no_memory(err);
}

static bool fill_and_bind(struct sample *sample, struct model *model, bool will_run,
                          struct error *err)
{
    for (size_t i = 0; i < sample->info->n_inputs; i++) {
        const struct port *port = &sample->info->inputs[i];
        struct tensor *input = &sample->inputs[i];
        if (input->dtype == DTYPE_NONE && !apply_own_shape(input, port, err))
            return false;
        if (tensor_bytes(input) > MAX_INPUT_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "input '%s' would have %zu bytes, over 2 GiB",
                             port->name, tensor_bytes(input));
        bool is_filled = will_run || tensor_bytes(input) <= SMALL_INPUT_BYTES;
        input->data =
            is_filled ? mem_aligned(tensor_bytes(input)) : mem_new(tensor_bytes(input), 1);
        if (!input->data)
            return error_no_memory(err);
        if (is_filled)
            fill(input);
    }
    sample->binding = model_bind(model, sample->inputs, err);
    return sample->binding != NULL;
}

bool sample_init(struct sample *sample, struct model *model, const char *const *shapes,
                 size_t n_shapes, struct error *err)
{
    if (!make_inputs(sample, model, err))
        return false;
    for (size_t i = 0; i < n_shapes; i++)
        if (!apply_shape(sample, shapes[i], err))
            return false;
    return fill_and_bind(sample, model, true, err);
}

bool sample_init_unfilled(struct sample *sample, struct model *model, const struct shape *shapes,
                          struct error *err)
{
    if (!make_inputs(sample, model, err))
        return false;
    for (size_t i = 0; shapes && i < sample->info->n_inputs; i++)
        sample->inputs[i] = (struct tensor){sample->info->inputs[i].dtype, shapes[i], NULL};
    return fill_and_bind(sample, model, false, err);
}

void sample_clear(struct sample *sample)
{
    if (sample->binding)
        binding_free(sample->binding);
    for (size_t i = 0; sample->inputs && i < sample->info->n_inputs; i++)
        mem_free(sample->inputs[i].data);
    mem_free(sample->inputs);
    *sample = (struct sample){0};
}

void sample_describe(const struct sample *sample, struct buffer *out)
{
    if (sample->info->n_inputs == 0)
        buffer_puts(out, "no input");
    for (size_t i = 0; i < sample->info->n_inputs; i++)
        buffer_printf(out, "%s%s %s", i ? ", " : "", sample->info->inputs[i].name,
                      shape_text(&sample->inputs[i].shape).text);
}
