#include "protocol/grpc/infer.h"

#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "protocol/grpc/contents.h"
#include "protocol/grpc/headers.h"

/* The fields that inference.proto leaves out, or that we write ourselves. */
enum { INPUT_FIELD = 5, RAW_INPUT_FIELD = 7, RAW_OUTPUT_FIELD = 6, STREAMED_RESPONSE_FIELD = 2 };

/* Glances. */

bool grpc_infer_is_light(struct span message)
{
    enum { MOST_BYTES = 2 << 20, MOST_FIELDS = 64, MOST_PARSED_BYTES = 16 << 10 };
    if (message.size > MOST_BYTES)
        return false;
    size_t parsed_bytes = message.size;
    struct error ignored;
    struct wire_field field;
    for (int i = 0; i < MOST_FIELDS && parsed_bytes > MOST_PARSED_BYTES && message.size &&
                    wire_field_take(&message, &field, PROTO_SUBJECT, &ignored);
         i++)
        parsed_bytes -= field.number == RAW_INPUT_FIELD ? field.content.size : 0;
    return parsed_bytes <= MOST_PARSED_BYTES;
}

size_t grpc_infer_raw_offset(const char *opening, size_t size)
{
    struct span rest = {(const uint8_t *)opening, size};
    struct error ignored;
    struct wire_field field;
    while (rest.size && rest.at[0] != (RAW_INPUT_FIELD << 3 | WIRE_DELIMITED))
        if (!wire_field_take(&rest, &field, PROTO_SUBJECT, &ignored))
            return 0;
    uint64_t tag, length;
    return wire_varint_take(&rest, &tag, PROTO_SUBJECT, &ignored) &&
                   wire_varint_take(&rest, &length, PROTO_SUBJECT, &ignored)
               ? size - rest.size
               : 0;
}

/* Decoding. */

struct decoder {
    struct grpc_call *call;
    size_t max_tensor_bytes;
    struct span raw_rest; /* the message, from behind the last raw tensor that was taken */
    size_t n_raw, n_raw_taken;
    struct error *err;
};

/* These two are for a message that proto_decode has checked. */

static bool find_field(struct span *rest, uint32_t number, struct span *content)
{
    struct error ignored;
    for (struct wire_field field;
         rest->size && wire_field_take(rest, &field, PROTO_SUBJECT, &ignored);) {
        if (field.number == number && field.is_delimited) {
            *content = field.content;
            return true;
        }
    }
    return false;
}

static size_t count_fields(struct span message, uint32_t number)
{
    size_t count = 0;
    for (struct span content; find_field(&message, number, &content);)
        count++;
    return count;
}

/* False if it has no value. */
static bool read_parameter(const Oip__Parameter *entry, struct parameter *out)
{
    const Oip__Value *value = entry->value;
    const char *key = entry->key;
    if (value && value->has_flag)
        *out = (struct parameter){key, PARAMETER_BOOL, .flag = value->flag};
    else if (value && value->has_integer)
        *out = (struct parameter){key, PARAMETER_INT, .signed_number = value->integer};
    else if (value && value->has_count)
        *out = (struct parameter){key, PARAMETER_UINT, .unsigned_number = value->count};
    else if (value && value->has_real)
        *out = (struct parameter){key, PARAMETER_REAL, .real = value->real};
    else if (value && value->text)
        *out = (struct parameter){key, PARAMETER_TEXT, .text = value->text};
    else
        return false;
    return true;
}

static bool read_tensor_parameters(Oip__Parameter *const *entries, size_t count,
                                   __typeof__(input_parameters_take) *take,
                                   struct tensor_parameters *out, struct error *err)
{
    struct parameter parameter;
    for (size_t i = 0; i < count; i++)
        if (read_parameter(entries[i], &parameter) && !take(out, &parameter, err))
            return false;
    return true;
}

static bool read_shape(const Oip__Tensor *entry, struct shape *shape, struct error *err)
{
    if (entry->n_shape > MAX_RANK)
        return error_set(err, ERROR_INVALID, "the shape has rank %zu, but the highest is %d",
                         entry->n_shape, MAX_RANK);
    shape->rank = (int)entry->n_shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = entry->shape[axis];
        if (shape->dims[axis] < 0)
            return error_set(err, ERROR_INVALID,
                             "shape[%d] is negative (%" PRId64
                             "): a request gives the actual sizes",
                             axis, shape->dims[axis]);
    }
    return shape_is_valid(shape) ||
           error_set(err, ERROR_INVALID, "shape %s is too large: its element count overflows",
                     shape_text(shape).text);
}

static bool check_size(const struct decoder *d, size_t size_bytes)
{
    return infer_check_tensor_size(size_bytes, d->max_tensor_bytes, d->err);
}

static void *allocate(struct decoder *d, struct infer_input *input, size_t size_bytes)
{
    if (!budget_charge(d->call->memory.budget, size_bytes, d->err))
        return NULL;
    d->call->tensor_bytes += size_bytes;
    input->allocation = mem_aligned(size_bytes);
    if (!input->allocation)
        error_no_memory(d->err);
    return input->allocation;
}

static bool read_raw(struct decoder *d, struct infer_input *input)
{
    struct tensor *tensor = &input->tensor;
    struct span raw;
    if (!find_field(&d->raw_rest, RAW_INPUT_FIELD, &raw))
        return error_set(d->err, ERROR_INVALID,
                         "raw_input_contents has %zu entries, and none is left for this input",
                         d->n_raw);
    d->n_raw_taken++;
    if (tensor->dtype == DTYPE_NONE) {
        input->raw = (struct byte_string){(const char *)raw.at, raw.size};
        return check_size(d, raw.size);
    }
    if (raw.size != tensor_bytes(tensor))
        return error_set(d->err, ERROR_INVALID,
                         "its raw_input_contents has %zu bytes, but %s of shape %s needs %zu",
                         raw.size, dtype_wire_name(tensor->dtype), shape_text(&tensor->shape).text,
                         tensor_bytes(tensor));
    if (!check_size(d, raw.size))
        return false;
    input->has_unchecked_bools = tensor->dtype == DTYPE_BOOL;
    bool is_aligned = (uintptr_t)raw.at % dtype_size(tensor->dtype) == 0;
    tensor->data = is_aligned ? (void *)raw.at : allocate(d, input, raw.size);
    if (tensor->data && !is_aligned)
        memcpy(tensor->data, raw.at, raw.size);
    return tensor->data != NULL;
}

static bool read_typed(struct decoder *d, struct span encoded, size_t count,
                       struct infer_input *input)
{
    struct tensor *tensor = &input->tensor;
    if (count != shape_count(&tensor->shape))
        return error_set(d->err, ERROR_INVALID,
                         "its contents have %zu elements, but shape %s needs %zu", count,
                         shape_text(&tensor->shape).text, shape_count(&tensor->shape));
    bool is_strings = tensor->dtype == DTYPE_NONE;
    size_t size_bytes = is_strings ? count * sizeof *input->items : tensor_bytes(tensor);
    if (!check_size(d, is_strings ? encoded.size : size_bytes) || !allocate(d, input, size_bytes))
        return false;
    if (is_strings)
        input->items = input->allocation;
    else
        tensor->data = input->allocation;
    return contents_read(encoded, tensor->dtype, input->allocation, d->err);
}

static bool read_input(struct decoder *d, const Oip__Tensor *entry, struct span encoded,
                       struct infer_input *input)
{
    struct tensor_parameters parameters = {0};
    size_t count;
    if (!read_tensor_parameters(entry->parameters, entry->n_parameters, input_parameters_take,
                                &parameters, d->err) ||
        !wire_datatype_parse(entry->datatype, &input->tensor.dtype, d->err) ||
        !read_shape(entry, &input->tensor.shape, d->err) ||
        !contents_count(encoded, input->tensor.dtype, &count, d->err))
        return false;
    input->shm = parameters.shm;
    if (count && (input->shm.region || d->n_raw))
        return error_set(d->err, ERROR_INVALID, "give contents or %s, not both",
                         input->shm.region ? "shared_memory_region" : "raw_input_contents");
    return input->shm.region ||
           (d->n_raw ? read_raw(d, input) : read_typed(d, encoded, count, input));
}

static bool read_inputs(struct decoder *d, struct span message)
{
    struct grpc_call *call = d->call;
    call->inputs = proto_allocate(&call->memory, count_fields(message, INPUT_FIELD),
                                  sizeof *call->inputs, d->err);
    if (!call->inputs)
        return false;
    d->raw_rest = message;
    d->n_raw = count_fields(message, RAW_INPUT_FIELD);
    for (struct span encoded; find_field(&message, INPUT_FIELD, &encoded);) {
        const Oip__Tensor *entry =
            proto_decode(&call->memory, &oip__tensor__descriptor, encoded, d->err);
        if (!entry) {
            error_prefix(d->err, "inputs[%zu]", call->n_inputs);
            return false;
        }
        struct infer_input *input = &call->inputs[call->n_inputs++];
        input->name = entry->name;
        if (!read_input(d, entry, encoded, input)) {
            error_prefix(d->err, "input '%.200s'", input->name);
            return false;
        }
    }
    return d->n_raw_taken == d->n_raw ||
           error_set(d->err, ERROR_INVALID,
                     "raw_input_contents has %zu entries, but %zu inputs need one", d->n_raw,
                     d->n_raw_taken);
}

static bool read_outputs(struct grpc_call *call, const Oip__InferRequest *request,
                         struct error *err)
{
    call->outputs = proto_allocate(&call->memory, request->n_outputs, sizeof *call->outputs, err);
    for (; call->outputs && call->n_outputs < request->n_outputs; call->n_outputs++) {
        const Oip__WantedOutput *entry = request->outputs[call->n_outputs];
        struct infer_wanted *output = &call->outputs[call->n_outputs];
        output->name = entry->name;
        if (!read_tensor_parameters(entry->parameters, entry->n_parameters, output_parameters_take,
                                    &output->parameters, err)) {
            error_prefix(err, "output '%.200s'", output->name);
            return false;
        }
    }
    return call->outputs != NULL;
}

bool grpc_call_decode(struct grpc_call *call, struct span message, size_t max_tensor_bytes,
                      struct error *err)
{
    const Oip__InferRequest *request =
        proto_decode(&call->memory, &oip__infer_request__descriptor, message, err);
    if (!request)
        return false;
    call->model_name = request->model_name;
    call->model_version = request->model_version;
    call->id = request->id;
    struct parameter parameter;
    for (size_t i = 0; i < request->n_parameters; i++)
        if (read_parameter(request->parameters[i], &parameter) &&
            !call_parameters_take(&call->parameters, &parameter, err))
            return false;
    struct decoder decoder = {.call = call, .max_tensor_bytes = max_tensor_bytes, .err = err};
    return read_outputs(call, request, err) && read_inputs(&decoder, message);
}

void grpc_call_drop_tensors(struct grpc_call *call)
{
    for (size_t i = 0; i < call->n_inputs; i++)
        mem_free(call->inputs[i].allocation);
    budget_refund(call->memory.budget, call->tensor_bytes);
    call->n_inputs = call->tensor_bytes = 0;
}

void grpc_call_clear(struct grpc_call *call)
{
    grpc_call_drop_tensors(call);
    proto_memory_clear(&call->memory);
    *call = (struct grpc_call){0};
}

/* Encoding. */

/* Appends the names and shapes, or only measures them if `out` is NULL. */
static size_t put_head(const struct grpc_answer *answer, struct buffer *out)
{
    Oip__InferResponse names = OIP__INFER_RESPONSE__INIT;
    names.model_name = (char *)answer->model_name;
    names.model_version = (char *)answer->model_version;
    names.id = answer->id[0] ? (char *)answer->id : NULL;
    size_t size = out ? 0 : protobuf_c_message_get_packed_size(&names.base);
    if (out)
        proto_append(out, &names.base);
    for (size_t i = 0; i < answer->n_outputs; i++) {
        const struct grpc_output *output = &answer->outputs[i];
        Oip__Tensor tensor =
            proto_tensor(output->name, output->tensor.dtype, &output->tensor.shape);
        Oip__InferResponse part = OIP__INFER_RESPONSE__INIT;
        part.n_outputs = 1;
        part.outputs = (Oip__Tensor *[]){&tensor};
        if (out)
            proto_append(out, &part.base);
        else
            size += protobuf_c_message_get_packed_size(&part.base);
    }
    return size;
}

void grpc_answer_encode(const struct grpc_answer *answer, struct scroll *out)
{
    const struct grpc_output *end = answer->outputs + answer->n_outputs;
    if (answer->is_streamed) {
        size_t size = put_head(answer, NULL);
        for (const struct grpc_output *output = answer->outputs; output < end; output++)
            size += proto_heading_bytes(RAW_OUTPUT_FIELD, output->tensor.raw.size) +
                    output->tensor.raw.size;
        proto_append_heading(&out->own, STREAMED_RESPONSE_FIELD, size);
    }
    put_head(answer, &out->own);
    /* Clients find these by position, so an output in shared memory has an empty one. */
    for (const struct grpc_output *output = answer->outputs; output < end; output++) {
        proto_append_heading(&out->own, RAW_OUTPUT_FIELD, output->tensor.raw.size);
        scroll_lend(out, output->tensor.raw.data, output->tensor.raw.size);
    }
}

void grpc_infer_encode_error(struct buffer *out, const char *id, const char *message)
{
    struct grpc_text text;
    grpc_text_mend(&text, message);
    Oip__InferResponse response = OIP__INFER_RESPONSE__INIT;
    response.id = (char *)id;
    Oip__StreamResponse streamed = OIP__STREAM_RESPONSE__INIT;
    streamed.error_message = text.text;
    streamed.response = &response;
    proto_append(out, &streamed.base);
}
