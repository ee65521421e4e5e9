/* The half of infer_json.h that writes replies. */
#include <string.h>

#include "protocol/infer_json.h"
#include "protocol/json_string.h"
#include "protocol/strings_json.h"
#include "protocol/tensor_json.h"

/* More than the keys, punctuation, shape and spare room of the reply or of one output need. */
enum { FRAME_BYTES = 512 };

static size_t string_max_bytes(const char *text)
{
    return text ? strlen(text) * JSON_STRING_MAX_GROWTH : 0;
}

static struct tensor numbers_of(const struct wire_tensor *tensor)
{
    return (struct tensor){tensor->dtype, tensor->shape, (void *)tensor->raw.data};
}

static size_t data_max_bytes(const struct infer_output *output)
{
    struct tensor numbers = numbers_of(&output->tensor);
    if (output->binary || output->is_shared)
        return 0;
    return numbers.dtype == DTYPE_NONE ? strings_json_max_length(output->tensor.raw)
                                       : tensor_json_max_length(&numbers);
}

size_t infer_answer_max_bytes(const struct infer_answer *answer)
{
    size_t size = FRAME_BYTES + string_max_bytes(answer->model_name) +
                  string_max_bytes(answer->model_version) + string_max_bytes(answer->id);
    for (size_t i = 0; i < answer->n_outputs; i++) {
        const struct infer_output *output = &answer->outputs[i];
        size += FRAME_BYTES + string_max_bytes(output->name) + data_max_bytes(output);
    }
    return size;
}

static void print_output(struct buffer *out, const struct infer_output *output)
{
    const struct wire_tensor *tensor = &output->tensor;
    struct tensor numbers = numbers_of(tensor);
    buffer_puts(out, "{\"name\":");
    json_string_print(out, output->name);
    buffer_puts(out, ",\"datatype\":");
    json_string_print(out, wire_datatype(tensor->dtype));
    buffer_puts(out, ",\"shape\":");
    buffer_puts(out, shape_text(&tensor->shape).text);
    /* Triton's C++ client fails on `parameters` without a size, so other outputs have none. */
    if (output->binary) {
        buffer_printf(out, ",\"parameters\":{\"binary_data_size\":%zu}", tensor->raw.size);
    } else if (!output->is_shared) {
        buffer_puts(out, ",\"data\":");
        if (tensor->dtype == DTYPE_NONE)
            strings_json_print(out, tensor->raw);
        else
            tensor_json_print(out, &numbers);
    }
    buffer_puts(out, "}");
}

bool infer_answer_encode(const struct infer_answer *answer, struct buffer *out, struct error *err)
{
    buffer_reserve(out, infer_answer_max_bytes(answer)); /* so that it grows once, and no further */
    buffer_puts(out, "{\"model_name\":");
    json_string_print(out, answer->model_name);
    buffer_puts(out, ",\"model_version\":");
    json_string_print(out, answer->model_version);
    if (answer->id) {
        buffer_puts(out, ",\"id\":");
        json_string_print(out, answer->id);
    }
    buffer_puts(out, ",\"outputs\":[");
    for (size_t i = 0; i < answer->n_outputs; i++) {
        buffer_puts(out, i ? "," : "");
        print_output(out, &answer->outputs[i]);
    }
    buffer_puts(out, "]}");
    return !out->failed || error_no_memory(err);
}
