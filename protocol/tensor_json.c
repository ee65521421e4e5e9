#include "protocol/tensor_json.h"

#include <inttypes.h>
#include <stdio.h>

#include "protocol/json_walk.h"
#include "protocol/number_print.h"

struct scan {
    const char *end;
    const char *label;    /* what errors call the value */
    const char *expected; /* describes an element that is no number */
    enum dtype dtype;
    number_scanner *scan_element;
    char *elements;
    size_t element_size, capacity, count; /* elements beyond the capacity are only counted */
    struct shape nesting;                 /* each size is -1 until the first such array has ended */
    int64_t position[MAX_RANK];
    struct error *err;
};

/* Puts the position, to that depth, before the error's message. */
static const char *fail_at(const struct scan *s, int depth)
{
    char path[MAX_RANK * 24] = "";
    size_t length = 0;
    for (int level = 0; level < depth; level++)
        length += (size_t)snprintf(path + length, sizeof path - length, "[%" PRId64 "]",
                                   s->position[level]);
    error_prefix(s->err, "%.200s%s", s->label, path);
    return NULL;
}

static const char *fail_element(const struct scan *s, const char *at, int depth)
{
    if (at < s->end && *at == '[')
        error_record(s->err, ERROR_INVALID,
                     "the nesting is ragged: expected a value, not an array");
    else if (s->expected)
        error_record(s->err, ERROR_INVALID, "expected %s", s->expected);
    else
        number_scan_explain(at, s->end, s->dtype, s->err);
    return fail_at(s, depth);
}

/* Reads elements up to the first that no comma follows. Nearly all the time is spent here. */
static const char *scan_elements(struct scan *s, const char *at, int level)
{
    const char *end = s->end;
    size_t count = s->count;
    for (;;) {
        union {
            uint64_t integer;
            double real;
        } surplus;
        void *element = count < s->capacity ? (void *)(s->elements + count * s->element_size)
                                            : (void *)&surplus;
        const char *after = s->scan_element(at, end, element);
        if (after && *after != ',')
            after = json_skip_space(after, end);
        if (!after || after == end || *after != ',') {
            s->position[level] = (int64_t)(count - s->count);
            s->count = count + 1;
            return after ? after : fail_element(s, at, level + 1);
        }
        count++;
        at = json_skip_space(after + 1, end);
    }
}

static const char *scan_array(struct scan *s, const char *at, int level);

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_RANK deep
static const char *scan_arrays(struct scan *s, const char *at, int level)
{
    for (s->position[level] = 0;; s->position[level]++) {
        if (at == s->end || *at != '[') {
            error_record(s->err, ERROR_INVALID, "the nesting is ragged: expected an array");
            return fail_at(s, level + 1);
        }
        at = scan_array(s, at, level + 1);
        if (!at)
            return NULL;
        at = json_skip_space(at, s->end);
        if (at == s->end || *at != ',')
            return at;
        at = json_skip_space(at + 1, s->end);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_RANK deep
static const char *scan_array(struct scan *s, const char *at, int level)
{
    int64_t length = 0;
    at = json_skip_space(at + 1, s->end);
    if (at == s->end || *at != ']') {
        at = level + 1 == s->nesting.rank ? scan_elements(s, at, level) : scan_arrays(s, at, level);
        if (!at)
            return NULL;
        if (at == s->end || *at != ']') {
            error_record(s->err, ERROR_INVALID, "expected ',' or ']' after the value");
            return fail_at(s, level + 1);
        }
        length = s->position[level] + 1;
    }

    int64_t *expected = &s->nesting.dims[level];
    if (*expected >= 0 && *expected != length) {
        error_record(s->err, ERROR_INVALID,
                     "the nesting is ragged: the array has %" PRId64
                     " elements, but those before it have %" PRId64,
                     length, *expected);
        return fail_at(s, level);
    }
    *expected = length;
    return at + 1;
}

/* Whether `coarse` is `fine` with neighbouring axes merged, for shapes of one non-zero count. */
static bool merges_axes_of(const struct shape *coarse, const struct shape *fine)
{
    int taken = 0;
    for (int axis = 1; axis < coarse->rank; axis++) {
        size_t rows = shape_span(coarse, 0, axis);
        while (shape_span(fine, 0, taken) < rows)
            taken++;
        if (shape_span(fine, 0, taken) != rows)
            return false;
    }
    return true;
}

static bool check_layout(const struct scan *s, const struct shape *shape)
{
    size_t expected = shape_count(shape);
    if (s->count != expected)
        return error_set(s->err, ERROR_INVALID, "data has %zu elements, but shape %s needs %zu",
                         s->count, shape_text(shape).text, expected);
    /* Channels last where the shape says first would have the right count and a wrong answer. */
    if (expected && !merges_axes_of(&s->nesting, shape) && !merges_axes_of(shape, &s->nesting))
        return error_set(s->err, ERROR_INVALID, "data is nested as %s, but the shape is %s",
                         shape_text(&s->nesting).text, shape_text(shape).text);
    return true;
}

/* The brackets before the first element tell the rank. */
static const char *scan_value(struct scan *s, const char *at)
{
    for (const char *c = at; c < s->end && *c == '['; c = json_skip_space(c + 1, s->end)) {
        if (s->nesting.rank == MAX_RANK) {
            error_record(s->err, ERROR_INVALID, "%.200s is nested deeper than the highest rank, %d",
                         s->label, MAX_RANK);
            return NULL;
        }
        s->nesting.dims[s->nesting.rank++] = -1;
    }
    if (s->nesting.rank > 0)
        return scan_array(s, at, 0);

    double surplus;
    const char *after = s->scan_element(at, s->end, s->capacity ? (void *)s->elements : &surplus);
    if (!after)
        return fail_element(s, at, 0);
    after = json_skip_space(after, s->end);
    if (after == s->end || (*after != ',' && *after != '}')) {
        error_record(s->err, ERROR_INVALID, "expected ',' or '}' after the value");
        return fail_at(s, 0);
    }
    s->count = 1;
    return after;
}

bool tensor_json_scan(const char *at, const char *end, const struct tensor *tensor,
                      struct error *err)
{
    struct scan s = {
        .end = end,
        .label = "data",
        .dtype = tensor->dtype,
        .scan_element = number_scanner_for(tensor->dtype),
        .elements = tensor->data,
        .element_size = dtype_size(tensor->dtype),
        .capacity = tensor->data ? shape_count(&tensor->shape) : 0,
        .err = err,
    };
    return scan_value(&s, at) && check_layout(&s, &tensor->shape);
}

const char *tensor_json_scan_nested(const char *at, const char *end,
                                    const struct nested_target *target, struct shape *shape,
                                    struct error *err)
{
    struct scan s = {
        .end = end,
        .label = target->label,
        .expected = target->expected,
        .dtype = target->dtype,
        .scan_element = target->skip ? target->skip : number_scanner_for(target->dtype),
        .elements = target->elements,
        .element_size = dtype_size(target->dtype),
        .capacity = target->capacity,
        .err = err,
    };
    const char *after = scan_value(&s, at);
    *shape = s.nesting;
    return after;
}

size_t tensor_json_max_length(const struct tensor *tensor)
{
    return 2 + shape_count(&tensor->shape) * (number_print_max_length(tensor->dtype) + 1);
}

void tensor_json_print(struct buffer *out, const struct tensor *tensor)
{
    char *start = buffer_reserve(out, tensor_json_max_length(tensor) + NUMBER_PRINT_ROOM);
    if (!start)
        return;
    number_printer *print = number_printer_for(tensor->dtype);
    size_t count = shape_count(&tensor->shape), size = dtype_size(tensor->dtype);
    const char *elements = tensor->data;

    char *at = start;
    *at++ = '[';
    for (size_t i = 0; i < count; i++) {
        at = print(at, elements + i * size);
        *at++ = ',';
    }
    at -= count > 0;
    *at++ = ']';
    buffer_commit(out, (size_t)(at - start));
}
