/* protocol/tensor_json.h: a tensor's elements as a JSON array. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "base/tensor.h"
#include "protocol/number_scan.h"

/* Reads the value that starts at `at` and ends before `end` into `tensor->data`, or only checks it
 * if that is NULL. It may be flat, or nested like the shape with axes merged or split; a lone
 * element needs no array. Errors start with the position, as in "data[1][0]". */
bool tensor_json_scan(const char *at, const char *end, const struct tensor *tensor,
                      struct error *err);

struct nested_target {
    const char *label; /* what errors call the value */
    enum dtype dtype;
    void *elements;
    size_t capacity; /* further elements are only checked */
    /* Both optional, for elements that are no numbers: what passes over one, and its description.
     */
    number_scanner *skip;
    const char *expected;
};
/* Reads the value of an object's member, whose nesting is its shape. Returns where it ends. */
const char *tensor_json_scan_nested(const char *at, const char *end,
                                    const struct nested_target *target, struct shape *shape,
                                    struct error *err);

/* Appends a flat array. */
void tensor_json_print(struct buffer *out, const struct tensor *tensor);
size_t tensor_json_max_length(const struct tensor *tensor);
