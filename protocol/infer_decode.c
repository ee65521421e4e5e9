/* The half of infer_json.h that reads requests. */
#include <math.h>
#include <string.h>

#include "base/mem.h"
#include "base/name_map.h"
#include "protocol/envelope.h"
#include "protocol/infer_json.h"
#include "protocol/strings_json.h"
#include "protocol/tensor_json.h"

struct decoder {
    struct infer_call *call;
    const struct infer_limits *limits;
    const struct envelope *envelope;
    const char *head_end;
    const char *binary, *binary_end; /* what no input has taken yet */
    struct error *err;
};

/* Generated clients write null for what is absent. `object` may be NULL. */
static const json_t *member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static const char *kind_name(json_type kind)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number",  [JSON_TRUE] = "a boolean",
        [JSON_FALSE] = "a boolean",  [JSON_NULL] = "null",
    };
    return names[kind];
}

/* Gives NULL for a member that is absent. */
static bool get_optional(const json_t *object, const char *key, json_type kind,
                         const json_t **value, struct error *err)
{
    *value = member(object, key);
    if (!*value || json_typeof(*value) == kind)
        return true;
    return error_set(err, ERROR_INVALID, "\"%s\" must be %s, not %s", key, kind_name(kind),
                     kind_name(json_typeof(*value)));
}

static bool get_required(const json_t *object, const char *key, json_type kind,
                         const json_t **value, struct error *err)
{
    if (!get_optional(object, key, kind, value, err))
        return false;
    return *value || error_set(err, ERROR_INVALID, "\"%s\" is missing", key);
}

static bool is_count(const json_t *value)
{
    double number = json_real_value(value);
    return json_is_real(value) && number >= 0 && number == floor(number);
}

static struct parameter parameter_of(const char *key, const json_t *value)
{
    if (json_is_boolean(value))
        return (struct parameter){key, PARAMETER_BOOL, .flag = json_is_true(value)};
    if (json_is_real(value))
        return (struct parameter){key, PARAMETER_REAL, .real = json_real_value(value)};
    if (json_is_string(value))
        return (struct parameter){key, PARAMETER_TEXT, .text = json_string_value(value)};
    return (struct parameter){key, PARAMETER_OTHER, .text = NULL};
}

static bool charge(struct decoder *d, size_t size_bytes)
{
    if (!budget_charge(d->call->budget, size_bytes, d->err))
        return false;
    d->call->charged_bytes += size_bytes;
    return true;
}

static void *keep_items(struct decoder *d, size_t count, size_t size)
{
    if (!charge(d, count * size)) /* the envelope's size bounds the count */
        return NULL;
    void *items = region_new(&d->call->region, count, size);
    if (!items)
        (void)error_no_memory(d->err);
    return items;
}

static const char *keep_string(struct decoder *d, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = keep_items(d, size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

static bool read_call_parameters(struct decoder *d, const json_t *root)
{
    const json_t *object, *value;
    const char *key;
    if (!get_optional(root, "parameters", JSON_OBJECT, &object, d->err))
        return false;
    json_object_foreach ((json_t *)object, key, value) {
        struct parameter parameter = parameter_of(key, value);
        if (!json_is_null(value) && !call_parameters_take(&d->call->parameters, &parameter, d->err))
            return false;
    }
    return true;
}

static bool read_tensor_parameters(struct decoder *d, const json_t *entry,
                                   __typeof__(input_parameters_take) *take,
                                   struct tensor_parameters *parameters)
{
    const json_t *object, *value;
    const char *key;
    if (!get_optional(entry, "parameters", JSON_OBJECT, &object, d->err))
        return false;
    json_object_foreach ((json_t *)object, key, value) {
        struct parameter parameter = parameter_of(key, value);
        if (!json_is_null(value) && !take(parameters, &parameter, d->err))
            return false;
    }
    if (!parameters->shm.region)
        return true;
    parameters->shm.region = keep_string(d, parameters->shm.region);
    return parameters->shm.region != NULL;
}

/* The name of entry `index` of the list of inputs or outputs. */
static const char *read_name(struct decoder *d, const json_t *entry, const char *role, size_t index,
                             struct name_map *seen)
{
    const json_t *string;
    if (!json_is_object(entry)) {
        error_record(d->err, ERROR_INVALID, "%ss[%zu] must be an object with a \"name\", not %s",
                     role, index, kind_name(json_typeof(entry)));
        return NULL;
    }
    if (!get_required(entry, "name", JSON_STRING, &string, d->err)) {
        error_prefix(d->err, "%ss[%zu]", role, index);
        return NULL;
    }
    const char *name = keep_string(d, json_string_value(string));
    if (!name)
        return NULL;
    if (name_map_get(seen, name)) {
        error_record(d->err, ERROR_INVALID, "%s '%.200s' is given more than once", role, name);
        return NULL;
    }
    return name_map_put(seen, name, seen) || error_no_memory(d->err) ? name : NULL;
}

static bool read_dtype(const json_t *entry, enum dtype *dtype, struct error *err)
{
    const json_t *string;
    return get_required(entry, "datatype", JSON_STRING, &string, err) &&
           wire_datatype_parse(json_string_value(string), dtype, err);
}

static bool read_shape(const json_t *entry, struct shape *shape, struct error *err)
{
    const json_t *sizes;
    if (!get_required(entry, "shape", JSON_ARRAY, &sizes, err))
        return false;
    if (json_array_size(sizes) > MAX_RANK)
        return error_set(err, ERROR_INVALID, "the shape has rank %zu, but the highest is %d",
                         json_array_size(sizes), MAX_RANK);
    shape->rank = (int)json_array_size(sizes);
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *size = json_array_get(sizes, (size_t)axis);
        double number = json_real_value(size);
        if (number < 0)
            return error_set(err, ERROR_INVALID,
                             "shape[%d] is negative (%.0f): a request gives the actual sizes", axis,
                             number);
        if (!is_count(size))
            return error_set(err, ERROR_INVALID, "shape[%d] must be a whole number, not %s", axis,
                             json_is_real(size) ? "a fraction" : kind_name(json_typeof(size)));
        if (number >= MAX_EXACT_COUNT)
            return error_set(err, ERROR_INVALID, "shape[%d] is too large (%.0f)", axis, number);
        shape->dims[axis] = (int64_t)number;
    }
    if (!shape_is_valid(shape))
        return error_set(err, ERROR_INVALID, "shape %s is too large: its element count overflows",
                         shape_text(shape).text);
    return true;
}

static bool check_tensor_size(const struct decoder *d, size_t size_bytes)
{
    return infer_check_tensor_size(size_bytes, d->limits->max_tensor_bytes, d->err);
}

static bool allocate(struct decoder *d, struct infer_input *input, size_t size_bytes)
{
    if (!charge(d, size_bytes))
        return false;
    input->tensor.data = input->allocation = mem_aligned(size_bytes);
    return input->allocation || error_no_memory(d->err);
}

static bool read_json_strings(struct decoder *d, struct text_span text, struct infer_input *input)
{
    const struct nested_target target = {
        .label = "data", .skip = strings_json_skip, .expected = "a string or {\"b64\": \"...\"}"};
    struct shape nesting, *shape = &input->tensor.shape;
    const char *after = tensor_json_scan_nested(text.begin, d->head_end, &target, &nesting, d->err);
    if (!after)
        return false;
    size_t count = shape_count(&nesting);
    if (count != shape_count(shape))
        return error_set(d->err, ERROR_INVALID, "data has %zu elements, but shape %s needs %zu",
                         count, shape_text(shape).text, shape_count(shape));
    if (!allocate(d, input, (size_t)(after - text.begin) + 2 * count))
        return false;
    char *raw = MOVE(input->tensor.data),
         *end = strings_json_decode(raw, text.begin, after, d->err);
    if (!end)
        return false;
    input->raw = (struct byte_string){raw, (size_t)(end - raw)};
    return check_tensor_size(d, input->raw.size);
}

static bool read_json_data(struct decoder *d, const json_t *data, struct infer_input *input)
{
    struct text_span text = envelope_data(d->envelope, data);
    if (!text.begin)
        return error_set(d->err, ERROR_INVALID, "\"data\" must be an array, not an object");
    if (input->tensor.dtype == DTYPE_NONE)
        return read_json_strings(d, text, input);
    /* Each element takes a digit and a comma. A text too short for the shape gets no memory, and
     * is scanned only to say what it does hold. */
    bool backed = shape_count(&input->tensor.shape) <= (size_t)(text.end - text.begin + 1) / 2;
    size_t size_bytes = tensor_bytes(&input->tensor);
    if (backed && !(check_tensor_size(d, size_bytes) && allocate(d, input, size_bytes)))
        return false;
    return tensor_json_scan(text.begin, d->head_end, &input->tensor, d->err);
}

static bool check_booleans(const uint8_t *bytes, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (bytes[i] > 1)
            return error_set(err, ERROR_INVALID, "BOOL element %zu is %d, not 0 or 1", i, bytes[i]);
    return true;
}

static bool read_binary_data(struct decoder *d, uint64_t size, struct infer_input *input)
{
    struct tensor *tensor = &input->tensor;
    size_t left = (size_t)(d->binary_end - d->binary);
    if (tensor->dtype != DTYPE_NONE && size != tensor_bytes(tensor))
        return error_set(d->err, ERROR_INVALID,
                         "binary_data_size is %zu, but %s of shape %s needs %zu bytes",
                         (size_t)size, dtype_wire_name(tensor->dtype),
                         shape_text(&tensor->shape).text, tensor_bytes(tensor));
    if (size > left)
        return error_set(d->err, ERROR_INVALID,
                         "binary_data_size is %zu, but only %zu bytes are left after the JSON, "
                         "whose length is given by Inference-Header-Content-Length",
                         (size_t)size, left);
    if (!check_tensor_size(d, size))
        return false;

    const char *bytes = d->binary;
    d->binary += size;
    if (tensor->dtype == DTYPE_NONE) {
        input->raw = (struct byte_string){bytes, size};
        d->call->borrows_body = true;
    } else if ((uintptr_t)bytes % dtype_size(tensor->dtype) == 0) {
        tensor->data = (void *)bytes;
        d->call->borrows_body = true;
    } else {
        if (!allocate(d, input, size))
            return false;
        memcpy(tensor->data, bytes, size);
    }
    return tensor->dtype != DTYPE_BOOL || check_booleans(tensor->data, size, d->err);
}

static bool read_tensor(struct decoder *d, const json_t *entry, struct infer_input *input)
{
    const json_t *data = member(entry, "data");
    struct tensor_parameters parameters = {0};
    if (!read_tensor_parameters(d, entry, input_parameters_take, &parameters) ||
        !read_dtype(entry, &input->tensor.dtype, d->err) ||
        !read_shape(entry, &input->tensor.shape, d->err))
        return false;

    bool binary = parameters.has_binary_size;
    input->shm = parameters.shm;
    if (input->shm.region)
        return (!data && !binary) ||
               error_set(d->err, ERROR_INVALID, "give %s or shared_memory_region, not both",
                         data ? "\"data\"" : "binary_data_size");
    if (data && binary)
        return error_set(d->err, ERROR_INVALID, "give \"data\" or binary_data_size, not both");
    if (!data && !binary)
        return error_set(d->err, ERROR_INVALID, "\"data\" is missing, and so is binary_data_size");
    return data ? read_json_data(d, data, input)
                : read_binary_data(d, parameters.binary_size, input);
}

static bool read_inputs(struct decoder *d, const json_t *list)
{
    struct infer_call *call = d->call;
    call->inputs = keep_items(d, json_array_size(list), sizeof *call->inputs);
    if (!call->inputs)
        return false;
    call->n_inputs = json_array_size(list);

    SCOPED(name_map) seen = {0};
    for (size_t i = 0; i < call->n_inputs; i++) {
        const json_t *entry = json_array_get(list, i);
        struct infer_input *input = &call->inputs[i];
        input->name = read_name(d, entry, "input", i, &seen);
        if (!input->name)
            return false;
        if (!read_tensor(d, entry, input)) {
            error_prefix(d->err, "input '%.200s'", input->name);
            return false;
        }
    }
    if (d->binary != d->binary_end)
        return error_set(d->err, ERROR_INVALID,
                         "%td bytes after the JSON are left over: no input's binary_data_size "
                         "accounts for them",
                         d->binary_end - d->binary);
    return true;
}

static bool read_wishes(struct decoder *d, const json_t *entry, struct infer_wanted *output)
{
    struct tensor_parameters *parameters = &output->parameters;
    if (!read_tensor_parameters(d, entry, output_parameters_take, parameters))
        return false;
    if (parameters->shm.region)
        return !parameters->binary ||
               error_set(d->err, ERROR_INVALID,
                         "give binary_data or shared_memory_region, not both");
    output->binary =
        parameters->has_binary ? parameters->binary : d->call->parameters.binary_outputs;
    return true;
}

static bool read_outputs(struct decoder *d, const json_t *list)
{
    struct infer_call *call = d->call;
    call->outputs = keep_items(d, json_array_size(list), sizeof *call->outputs);
    if (!call->outputs)
        return false;
    call->n_outputs = json_array_size(list);

    SCOPED(name_map) seen = {0};
    for (size_t i = 0; i < call->n_outputs; i++) {
        const json_t *entry = json_array_get(list, i);
        struct infer_wanted *output = &call->outputs[i];
        output->name = read_name(d, entry, "output", i, &seen);
        if (!output->name)
            return false;
        if (!read_wishes(d, entry, output)) {
            error_prefix(d->err, "output '%.200s'", output->name);
            return false;
        }
    }
    return true;
}

static bool read_call(struct decoder *d, const json_t *root)
{
    struct infer_call *call = d->call;
    const json_t *id, *inputs, *outputs;
    if (!get_optional(root, "id", JSON_STRING, &id, d->err) ||
        !get_required(root, "inputs", JSON_ARRAY, &inputs, d->err) ||
        !get_optional(root, "outputs", JSON_ARRAY, &outputs, d->err) ||
        !read_call_parameters(d, root))
        return false;
    call->id = id ? keep_string(d, json_string_value(id)) : NULL;
    return (!id || call->id) && read_outputs(d, outputs) && read_inputs(d, inputs);
}

bool infer_call_decode(struct infer_call *call, const char *body, size_t size, size_t head_size,
                       const struct infer_limits *limits, struct error *err)
{
    *call = (struct infer_call){.budget = limits->budget};
    if (size == 0)
        return error_set(err, ERROR_INVALID, "the body is empty: expected JSON with \"inputs\"");
    if (head_size > size)
        return error_set(err, ERROR_INVALID,
                         "Inference-Header-Content-Length is %zu, but the body has only %zu bytes",
                         head_size, size);
    if (head_size == 0)
        return error_set(err, ERROR_INVALID, "a raw request has no JSON to read");

    SCOPED(envelope) envelope = {0};
    struct decoder d = {call,        limits, &envelope, body + head_size, body + head_size,
                        body + size, err};
    if (envelope_parse(&envelope, body, head_size, limits, err) && read_call(&d, envelope.root))
        return true;
    infer_call_clear(call);
    return false;
}

void infer_call_clear(struct infer_call *call)
{
    for (size_t i = 0; i < call->n_inputs; i++)
        mem_free(call->inputs[i].allocation);
    region_clear(&call->region);
    budget_refund(call->budget, call->charged_bytes);
    *call = (struct infer_call){0};
}
