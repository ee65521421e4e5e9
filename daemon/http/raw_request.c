#include "daemon/http/raw_request.h"

#include "daemon/image/image.h"
#include "daemon/model/model_config.h"
#include "daemon/service/request_wire.h"

/* A batch is one row, as in Triton, unless nothing else can vary. */
static bool find_open_axis(const struct version *version, struct shape *shape, int *open_axis)
{
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            count++;
            *open_axis = axis;
        }
    }
    if (count == 2 && shape->dims[0] < 0 && model_config_max_batch_size(version) > 0) {
        shape->dims[0] = 1;
        return true;
    }
    return shape->rank != RANK_UNKNOWN && count <= 1;
}

static bool fit_shape(const struct version *version, struct tensor *tensor, size_t size_bytes,
                      struct error *err)
{
    const struct port *port = version->ports.inputs;
    struct shape *shape = &tensor->shape;
    int open_axis = -1;
    if (!find_open_axis(version, shape, &open_axis))
        return error_set(err, ERROR_INVALID,
                         "more than one size of input '%s' varies, so the body's length cannot "
                         "tell its shape",
                         port->name);
    if (open_axis >= 0)
        shape->dims[open_axis] = 1;
    size_t unit_bytes = shape_is_valid(shape) ? tensor_bytes(tensor) : 0;
    if (unit_bytes == 0 || (open_axis < 0 ? size_bytes != unit_bytes : size_bytes % unit_bytes))
        return error_set(err, ERROR_INVALID,
                         "the body has %zu bytes, but input '%s' (%s %s) takes %s%zu", size_bytes,
                         port->name, dtype_wire_name(port->dtype), shape_text(&port->shape).text,
                         open_axis < 0 ? "" : "a multiple of ", unit_bytes);
    if (open_axis >= 0)
        shape->dims[open_axis] = (int64_t)(size_bytes / unit_bytes);
    return true;
}

static bool set_image(struct request *request, const char *name, struct byte_string file,
                      struct error *err)
{
    struct byte_string *item = request_allocate(request, sizeof *item, err);
    if (!item)
        return false;
    *item = file;
    return request_set_strings(request, name, &(struct string_tensor){{1, {1}}, item}, err);
}

static bool fill(struct request *request, struct byte_string body, struct error *err)
{
    const struct version *version = request->version;
    if (version->ports.n_inputs != 1)
        return error_set(err, ERROR_INVALID, "the model must have one input, but has %zu",
                         version->ports.n_inputs);
    const struct port *port = version->ports.inputs;
    struct tensor tensor = {port->dtype, port->shape, (void *)body.data};
    /* Pixels may begin like a file, so the length decides first. */
    if (!fit_shape(version, &tensor, body.size, err))
        return version->settings.vision && image_has_signature(body.data, body.size) &&
               set_image(request, port->name, body, err);
    request->has_raw_inputs = port->dtype == DTYPE_BOOL;
    return request_set_input(request, port->name, &tensor, err);
}

bool raw_request_fill(struct request *request, struct byte_string body, struct error *err)
{
    if (fill(request, body, err))
        return true;
    error_prefix(err, "Inference-Header-Content-Length is 0, which makes this a raw request");
    return false;
}
