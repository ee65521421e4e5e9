/* The body is walked twice: to learn how much room each input needs, and to fill that. */
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "protocol/json_walk.h"
#include "protocol/predict_json.h"
#include "protocol/strings_json.h"
#include "protocol/tensor_json.h"

/* What the body holds for one input of the model. */
struct column {
    const struct predict_port *port;
    struct infer_input *input; /* NULL until the body mentions it */
    size_t capacity_bytes, size_bytes;
    size_t n_values; /* in this walk */
};

struct decoder {
    struct infer_call *call;
    struct column *columns;
    size_t n_columns;
    bool has_tensors;
    enum predict_form form;
    bool has_named_rows; /* so that each value is one row of its tensor */
    bool is_filling;
    size_t row; /* stays 0 unless the rows are named */
};

static bool is_object_of_inputs(const char *at, const char *end)
{
    return at < end && *at == '{' && !strings_json_skip_b64(at, end, NULL);
}

static bool starts_with_object(const char *at, const char *end)
{
    while (at < end && *at == '[')
        at = json_skip_space(at + 1, end);
    return at < end && *at == '{';
}

static bool measure_value(struct json_walk *walk, struct decoder *d, struct column *column)
{
    const char *start = walk->at;
    if (!column->input) {
        column->input = &d->call->inputs[d->call->n_inputs++];
        column->input->name = column->port->name;
        column->input->tensor.dtype =
            starts_with_object(start, walk->end) ? DTYPE_NONE : column->port->dtype;
    }
    size_t commas;
    if (!json_walk_skip(walk, &commas))
        return false;
    enum dtype dtype = column->input->tensor.dtype;
    /* What surrounds a base64 text is longer than the length that goes before its bytes. */
    column->capacity_bytes +=
        dtype == DTYPE_NONE ? (size_t)(walk->at - start) * 3 / 4 : (commas + 1) * dtype_size(dtype);
    return true;
}

static bool add_row(struct shape *whole, const struct shape *row, const char *name,
                    struct error *err)
{
    if (row->rank == MAX_RANK)
        return error_set(err, ERROR_INVALID,
                         "with its rows, %.200s is nested deeper than the highest rank, %d", name,
                         MAX_RANK);
    struct shape first = {.rank = MAX(whole->rank, 1) - 1};
    memcpy(first.dims, whole->dims + 1, sizeof first.dims - sizeof(int64_t));
    if (whole->rank && !shape_equal(row, &first))
        return error_set(err, ERROR_INVALID, "%.200s has shape %s, but in the first instance %s",
                         name, shape_text(row).text, shape_text(&first).text);
    whole->rank = row->rank + 1;
    whole->dims[0]++;
    memcpy(whole->dims + 1, row->dims, sizeof row->dims - sizeof(int64_t));
    return true;
}

static bool fill_value(struct json_walk *walk, const struct decoder *d, struct column *column,
                       const char *label)
{
    struct tensor *tensor = &column->input->tensor;
    bool is_bytes = tensor->dtype == DTYPE_NONE;
    char *out = (char *)column->input->allocation + column->size_bytes;
    struct nested_target target = {.label = label, .dtype = tensor->dtype};
    if (is_bytes) {
        target.skip = strings_json_skip_b64;
        target.expected = "{\"b64\": \"...\"}";
    } else {
        target.elements = out;
        target.capacity = (column->capacity_bytes - column->size_bytes) / dtype_size(tensor->dtype);
    }
    struct shape shape;
    const char *after = tensor_json_scan_nested(walk->at, walk->end, &target, &shape, walk->err);
    if (!after)
        return false;
    const char *filled = is_bytes ? strings_json_decode(out, walk->at, after, walk->err)
                                  : out + shape_count(&shape) * dtype_size(tensor->dtype);
    if (!filled) {
        error_prefix(walk->err, "%.200s", label);
        return false;
    }
    column->size_bytes += (size_t)(filled - out);
    json_walk_go(walk, after);
    if (d->has_named_rows)
        return add_row(&tensor->shape, &shape, label, walk->err);
    tensor->shape = shape;
    return true;
}

static bool visit_value(struct json_walk *walk, struct decoder *d, struct column *column,
                        const char *label)
{
    if (column->n_values++ > d->row)
        return error_set(walk->err, ERROR_INVALID, "input '%.200s' is given more than once",
                         column->port->name);
    return d->is_filling ? fill_value(walk, d, column, label) : measure_value(walk, d, column);
}

static bool skip_value(struct json_walk *walk)
{
    size_t commas;
    return json_walk_skip(walk, &commas);
}

struct name_list {
    char text[512];
};

static struct name_list list_inputs(const struct decoder *d)
{
    struct name_list list = {"none"};
    for (size_t i = 0, at = 0; i < d->n_columns && at < sizeof list.text; i++)
        at += (size_t)snprintf(list.text + at, sizeof list.text - at, "%s'%s'", i ? ", " : "",
                               d->columns[i].port->name);
    return list;
}

static bool visit_named_value(struct json_walk *walk, void *context)
{
    struct decoder *d = context;
    for (struct column *column = d->columns; column < d->columns + d->n_columns; column++) {
        const struct predict_port *port = column->port;
        if (json_walk_key_is(walk, port->name) ||
            (port->alias && json_walk_key_is(walk, port->alias)))
            return visit_value(walk, d, column, port->name);
    }
    if (d->form == PREDICT_COLUMNS) /* TensorFlow Serving minds other keys only in rows */
        return skip_value(walk);
    return error_set(walk->err, ERROR_INVALID, "unknown input '%.*s'; the model has %s",
                     (int)MIN(walk->key_size, 200), walk->key, list_inputs(d).text);
}

/* Whether the row lacks anything that the model takes. */
static bool check_row(const struct decoder *d, struct error *err)
{
    for (const struct column *column = d->columns; column < d->columns + d->n_columns; column++)
        if (column->n_values <= d->row)
            return error_set(err, ERROR_INVALID, "input '%.200s' is missing", column->port->name);
    return true;
}

static bool visit_row(struct json_walk *walk, void *context)
{
    struct decoder *d = context;
    if (!json_walk_members(walk, visit_named_value, d) || !check_row(d, walk->err)) {
        error_prefix(walk->err, "instances[%zu]", d->row);
        return false;
    }
    d->row++;
    return true;
}

static bool visit_tensors(struct json_walk *walk, struct decoder *d)
{
    const char *label = d->form == PREDICT_ROWS ? "instances" : "inputs";
    if (d->form == PREDICT_ROWS) {
        const char *first = json_take_word(walk->at, walk->end, "[");
        if (!first || json_take_word(first, walk->end, "]"))
            return error_set(walk->err, ERROR_INVALID,
                             "\"instances\" must be an array of at least one row");
        d->has_named_rows = is_object_of_inputs(first, walk->end);
        if (d->has_named_rows)
            return json_walk_items(walk, visit_row, d);
    } else if (is_object_of_inputs(walk->at, walk->end)) {
        return json_walk_members(walk, visit_named_value, d);
    }
    if (d->n_columns != 1)
        return error_set(walk->err, ERROR_INVALID,
                         "%s must be an object with the model's inputs by name: %s",
                         d->form == PREDICT_ROWS ? "each of the \"instances\"" : "\"inputs\"",
                         list_inputs(d).text);
    return visit_value(walk, d, d->columns, label);
}

static bool check_signature(struct json_walk *walk)
{
    if (!json_walk_sees(walk, '"'))
        return error_set(walk->err, ERROR_INVALID, "\"signature_name\" must be a string");
    if (!json_walk_string(walk))
        return false;
    return walk->key_size == 0 || json_walk_key_is(walk, PREDICT_SIGNATURE) ||
           error_set(walk->err, ERROR_INVALID,
                     "unknown signature '%.*s'; the model has '" PREDICT_SIGNATURE "'",
                     (int)MIN(walk->key_size, 200), walk->key);
}

static bool visit_member(struct json_walk *walk, void *context)
{
    struct decoder *d = context;
    bool has_rows = json_walk_key_is(walk, "instances");
    if (json_walk_go(walk, json_take_word(walk->at, walk->end, "null")))
        return true; /* generated clients write that for what is absent */
    if (json_walk_key_is(walk, "signature_name"))
        return check_signature(walk);
    if (!has_rows && !json_walk_key_is(walk, "inputs"))
        return skip_value(walk);
    if (d->has_tensors)
        return error_set(walk->err, ERROR_INVALID,
                         "give \"instances\" or \"inputs\", and only once");
    d->has_tensors = true;
    d->form = has_rows ? PREDICT_ROWS : PREDICT_COLUMNS;
    return visit_tensors(walk, d);
}

static bool make_room(struct infer_call *call, struct column *column,
                      const struct infer_limits *limits, struct error *err)
{
    struct infer_input *input = column->input;
    size_t size_bytes = column->capacity_bytes;
    if (!infer_check_tensor_size(size_bytes, limits->max_tensor_bytes, err) ||
        !budget_charge(call->budget, size_bytes, err))
        return false;
    call->charged_bytes += size_bytes;
    input->allocation = mem_aligned(size_bytes);
    input->tensor.data = input->tensor.dtype == DTYPE_NONE ? NULL : input->allocation;
    return input->allocation || error_no_memory(err);
}

static bool fill_inputs(struct json_walk *walk, struct decoder *d)
{
    for (struct column *column = d->columns; column < d->columns + d->n_columns; column++) {
        column->n_values = 0;
        if (column->input && !make_room(d->call, column, walk->limits, walk->err)) {
            error_prefix(walk->err, "input '%.200s'", column->port->name);
            return false;
        }
    }
    d->is_filling = true;
    d->has_tensors = false;
    d->row = 0;
    if (!json_walk_members(walk, visit_member, d))
        return false;
    for (struct column *column = d->columns; column < d->columns + d->n_columns; column++)
        if (column->input && column->input->tensor.dtype == DTYPE_NONE)
            column->input->raw =
                (struct byte_string){column->input->allocation, column->size_bytes};
    return true;
}

/* As in TensorFlow Serving, what follows the closing brace is ignored. */
static bool read_call(struct json_walk *walk, struct decoder *d)
{
    if (!json_walk_go(walk, json_find_start(walk->text, walk->end, walk->err)))
        return false;
    const char *root = walk->at;
    if (json_walk_sees(walk, '{') && !json_walk_members(walk, visit_member, d))
        return false;
    if (!d->has_tensors)
        return error_set(walk->err, ERROR_INVALID,
                         "the body must be a JSON object with \"instances\" or \"inputs\"");
    walk->at = root;
    return fill_inputs(walk, d);
}

bool predict_call_decode(struct infer_call *call, enum predict_form *form, const char *body,
                         size_t size, const struct predict_port *ports, size_t n_ports,
                         const struct infer_limits *limits, struct error *err)
{
    *call = (struct infer_call){.budget = limits->budget};
    call->inputs = region_new(&call->region, n_ports, sizeof *call->inputs);
    struct decoder d = {
        .call = call,
        .columns = region_new(&call->region, n_ports, sizeof *d.columns),
        .n_columns = n_ports,
    };
    for (size_t i = 0; d.columns && i < n_ports; i++)
        d.columns[i].port = &ports[i];

    SCOPED(json_walk) walk = {.text = body, .end = body + size, .limits = limits, .err = err};
    if (call->inputs && d.columns ? read_call(&walk, &d) : error_no_memory(err)) {
        *form = d.form;
        return true;
    }
    infer_call_clear(call);
    return false;
}
