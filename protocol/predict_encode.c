/* The half of predict_json.h that writes replies. */
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "protocol/json_string.h"
#include "protocol/number_print.h"
#include "protocol/predict_json.h"

enum { FRAME_BYTES = 32 + NUMBER_PRINT_ROOM, KEY_FRAME_BYTES = sizeof "{\"\":}," };

/* With two brackets and a comma for each array. No valid shape makes it overflow. */
static size_t nested_max_bytes(const struct wire_tensor *tensor)
{
    size_t size = shape_count(&tensor->shape) * (number_print_max_length(tensor->dtype) + 1);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        size += 3 * shape_span(&tensor->shape, 0, axis);
    return size;
}

size_t predict_answer_max_bytes(const struct infer_answer *answer, enum predict_form form)
{
    size_t size = FRAME_BYTES;
    for (size_t i = 0; i < answer->n_outputs; i++) {
        const struct infer_output *output = &answer->outputs[i];
        const struct shape *shape = &output->tensor.shape;
        size_t key_bytes = strlen(output->name) * JSON_STRING_MAX_GROWTH + KEY_FRAME_BYTES;
        bool repeats_key = form == PREDICT_ROWS && answer->n_outputs > 1 && shape->rank > 0;
        if ((repeats_key && !checked_mul(key_bytes, shape->dims[0], &key_bytes)) ||
            !checked_add(size, key_bytes, &size) ||
            !checked_add(size, nested_max_bytes(&output->tensor), &size))
            return SIZE_MAX;
    }
    return size;
}

/* Prints a number, and NaN and the infinities as bare words. */
static ALWAYS_INLINE char *print_bare(char *at, number_printer *print, const void *element)
{
    char *end = print(at, element);
    if (*at == '"') {
        memmove(at, at + 1, (size_t)(end - at) - 2);
        end -= 2;
    }
    return end;
}

/* Prints the part that has the axes from `axis` on, and is the `index`th such. */
// NOLINTNEXTLINE(misc-no-recursion): at most MAX_RANK deep
static char *print_nested(char *at, const struct wire_tensor *tensor, number_printer *print,
                          int axis, size_t index)
{
    const char *elements = tensor->raw.data;
    size_t size = dtype_size(tensor->dtype);
    if (axis == tensor->shape.rank)
        return print_bare(at, print, elements + index * size);

    size_t length = (size_t)tensor->shape.dims[axis];
    bool is_last = axis + 1 == tensor->shape.rank;
    *at++ = '[';
    for (size_t i = index * length; i < (index + 1) * length; i++) {
        at = is_last ? print_bare(at, print, elements + i * size)
                     : print_nested(at, tensor, print, axis + 1, i);
        *at++ = ',';
    }
    at -= length > 0;
    *at++ = ']';
    return at;
}

/* The room has been reserved. */
static void print_part(struct buffer *out, const struct wire_tensor *tensor, int axis, size_t index)
{
    char *start = out->data + out->size;
    char *end = print_nested(start, tensor, number_printer_for(tensor->dtype), axis, index);
    buffer_commit(out, (size_t)(end - start));
}

static void print_named_parts(struct buffer *out, const struct infer_answer *answer, int axis,
                              size_t index)
{
    buffer_puts(out, "{");
    for (size_t i = 0; i < answer->n_outputs; i++) {
        buffer_puts(out, i ? "," : "");
        json_string_print(out, answer->outputs[i].name);
        buffer_puts(out, ":");
        print_part(out, &answer->outputs[i].tensor, axis, index);
    }
    buffer_puts(out, "}");
}

static bool check_rows(const struct infer_answer *answer, struct error *err)
{
    static const char advice[] = "send \"inputs\" in place of \"instances\", to get whole tensors";
    const struct infer_output *first = answer->outputs;
    for (const struct infer_output *output = first; output < first + answer->n_outputs; output++) {
        const struct shape *shape = &output->tensor.shape;
        if (shape->rank == 0)
            return error_set(err, ERROR_INVALID, "output '%.100s' is a scalar, and has no rows: %s",
                             output->name, advice);
        if (shape->dims[0] != first->tensor.shape.dims[0])
            return error_set(
                err, ERROR_INVALID,
                "output '%.100s' has %" PRId64 " rows, but output '%.100s' has %" PRId64 ": %s",
                output->name, shape->dims[0], first->name, first->tensor.shape.dims[0], advice);
    }
    return true;
}

bool predict_answer_encode(const struct infer_answer *answer, enum predict_form form,
                           struct buffer *out, struct error *err)
{
    if (form == PREDICT_ROWS && !check_rows(answer, err))
        return false;
    if (!buffer_reserve(out, predict_answer_max_bytes(answer, form)))
        return error_no_memory(err);

    buffer_puts(out, form == PREDICT_ROWS ? "{\"predictions\":" : "{\"outputs\":");
    if (answer->n_outputs == 1) {
        print_part(out, &answer->outputs[0].tensor, 0, 0);
    } else if (form == PREDICT_COLUMNS) {
        print_named_parts(out, answer, 0, 0);
    } else {
        size_t n_rows = answer->n_outputs ? (size_t)answer->outputs[0].tensor.shape.dims[0] : 0;
        buffer_puts(out, "[");
        for (size_t row = 0; row < n_rows; row++) {
            buffer_puts(out, row ? "," : "");
            print_named_parts(out, answer, 1, row);
        }
        buffer_puts(out, "]");
    }
    buffer_puts(out, "}");
    return true;
}
