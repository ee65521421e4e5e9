#include "tests/support/graph_text.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/half.h"
#include "base/name_map.h"
#include "engine/ops/ops.h"

static const struct op *const ops[] = {
    &op_attend,       &op_binary,     &op_cast,           &op_concat,       &op_conv,
    &op_conv_integer, &op_cumulate,   &op_depth_to_space, &op_dequantize,   &op_determinant,
    &op_downsample,   &op_expand,     &op_flatten,        &op_fourier,      &op_gather,
    &op_identity,     &op_layer_norm, &op_lookup,         &op_matmul,       &op_nonzero,
    &op_pad,          &op_pick,       &op_pool,           &op_qbinary,      &op_qconv,
    &op_quantize,     &op_range,      &op_recurrent,      &op_reduce,       &op_reshape,
    &op_resize,       &op_scatter,    &op_sequence_topk,  &op_shape,        &op_slice,
    &op_softmax,      &op_squeeze,    &op_suppress,       &op_tile,         &op_topk,
    &op_transpose,    &op_unary,      &op_unfold,         &op_unique,       &op_unsqueeze,
    &op_col2im,       &op_deform,     &op_grid_sample,    &op_pool_indices, &op_roi_align,
    &op_where,
};

/* Reachable from here, what a test made is no leak when its process ends. */
static struct region kept;

/* Check's assertions each write to a pipe, which is too slow for every character or element. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : (ck_abort_msg(__VA_ARGS__), abort()))

static void *keep_new(size_t count, size_t size)
{
    void *memory = region_new(&kept, count, size);
    REQUIRE(memory, "out of memory");
    return memory;
}

static void *keep(void *pointer)
{
    return *(void **)keep_new(1, sizeof pointer) = pointer;
}

const char *test_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    REQUIRE(length >= 0, "out of memory");
    return keep(text);
}

static struct tensor guarded_tensor(enum dtype dtype, struct shape shape)
{
    struct tensor tensor = {dtype, shape, NULL};
    tensor.data = test_guarded_memory(tensor_bytes(&tensor));
    return tensor;
}

static void set_element(const struct tensor *tensor, size_t index, double real, uint64_t whole)
{
    size_t size = dtype_size(tensor->dtype);
    if (tensor->dtype == DTYPE_F32)
        ((float *)tensor->data)[index] = (float)real;
    else if (tensor->dtype == DTYPE_F64)
        ((double *)tensor->data)[index] = real;
    else if (tensor->dtype == DTYPE_F16)
        ((uint16_t *)tensor->data)[index] = half_from_double(real);
    else if (tensor->dtype == DTYPE_BF16)
        ((uint16_t *)tensor->data)[index] = bfloat_from_double(real);
    else
        memcpy((char *)tensor->data + index * size, &whole, size);
}

double test_element(const struct tensor *tensor, size_t index)
{
    size_t size = dtype_size(tensor->dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)tensor->data + index * size, size);
    if (tensor->dtype == DTYPE_F32)
        return ((const float *)tensor->data)[index];
    if (tensor->dtype == DTYPE_F64)
        return ((const double *)tensor->data)[index];
    if (dtype_is_float(tensor->dtype))
        return (tensor->dtype == DTYPE_F16 ? half_to_float : bfloat_to_float)((uint16_t)bits);
    if (dtype_is_signed_integer(tensor->dtype))
        return (double)((int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size));
    return (double)bits;
}

struct tensor test_random_tensor(enum dtype dtype, struct shape shape)
{
    struct tensor tensor = guarded_tensor(dtype, shape);
    for (size_t i = 0; i < shape_count(&shape); i++) {
        int64_t whole = test_random_int(dtype_is_signed_integer(dtype) ? -1000 : 0, 1047);
        set_element(&tensor, i, test_random_float(),
                    (uint64_t)(dtype == DTYPE_BOOL ? whole % 2 : whole));
    }
    return tensor;
}

void test_assert_close(const struct tensor *got, const struct tensor *want, double tolerance)
{
    ck_assert_msg(got->dtype == want->dtype && shape_equal(&got->shape, &want->shape),
                  "got %s%s, expected %s%s", dtype_name(got->dtype), shape_text(&got->shape).text,
                  dtype_name(want->dtype), shape_text(&want->shape).text);
    for (size_t i = 0; i < shape_count(&want->shape); i++) {
        double a = test_element(got, i), b = test_element(want, i);
        REQUIRE(a == b || (isnan(a) && isnan(b)) ||
                    (isfinite(b) && fabs(a - b) <= tolerance * (1 + fabs(b))),
                "element %zu of %s is %.9g, expected %.9g", i, shape_text(&want->shape).text, a, b);
    }
    if (tolerance == 0 && dtype_is_integer(want->dtype)) /* doubles blur the widest integers */
        ck_assert(memcmp(got->data, want->data, tensor_bytes(want)) == 0);
}

struct parser {
    const char *at;
    struct graph *graph;
    struct name_map values;
};

static bool accept(struct parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " ");
    bool found = strncmp(parser->at, token, strlen(token)) == 0;
    parser->at += found ? strlen(token) : 0;
    return found;
}

static void expect(struct parser *parser, const char *token)
{
    REQUIRE(accept(parser, token), "expected \"%s\" at: %.60s", token, parser->at);
}

static bool at_statement_end(struct parser *parser)
{
    accept(parser, "");
    return strchr(";\n", *parser->at) != NULL;
}

static const char *parse_word(struct parser *parser)
{
    accept(parser, "");
    const char *start = parser->at;
    while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
        parser->at++;
    REQUIRE(parser->at > start, "expected a name at: %.60s", start);
    return test_format("%.*s", (int)(parser->at - start), start);
}

static double parse_number(struct parser *parser, uint64_t *whole)
{
    char *end;
    double real = strtod(parser->at, &end);
    REQUIRE(end > parser->at, "expected a number at: %.60s", parser->at);
    if (whole)
        *whole = strtoull(parser->at, NULL, 10); /* a minus sign wraps, as wanted */
    parser->at = end;
    return real;
}

static struct ints parse_ints(struct parser *parser)
{
    int64_t *numbers = keep_new(strcspn(parser->at, ";\n") + 1, sizeof *numbers);
    size_t count = 0;
    do
        parse_number(parser, (uint64_t *)&numbers[count++]);
    while (accept(parser, ","));
    return (struct ints){count, numbers};
}

static struct tensor parse_type(struct parser *parser, const char **rows_name)
{
    struct tensor type = {.dtype = DTYPE_BOOL};
    const char *name = parse_word(parser);
    while (strcmp(dtype_name(type.dtype), name) != 0)
        REQUIRE(++type.dtype < DTYPE_COUNT, "no type %s", name);
    expect(parser, "[");
    if (accept(parser, "..."))
        type.shape.rank = RANK_UNKNOWN;
    for (; !accept(parser, "]"); accept(parser, ",")) {
        const char *size = parse_word(parser);
        bool varies = !isdigit((unsigned char)*size);
        if (varies && type.shape.rank == 0 && rows_name)
            *rows_name = size;
        type.shape.dims[type.shape.rank++] = varies ? -1 : strtoll(size, NULL, 10);
    }
    return type;
}

static struct tensor parse_tensor(struct parser *parser)
{
    struct tensor type = parse_type(parser, NULL);
    accept(parser, "=");
    if (accept(parser, "random"))
        return test_random_tensor(type.dtype, type.shape);
    struct tensor tensor = guarded_tensor(type.dtype, type.shape);
    for (size_t i = 0; i < shape_count(&type.shape); i++) {
        uint64_t whole;
        double real = parse_number(parser, &whole);
        set_element(&tensor, i, real, whole);
    }
    REQUIRE(at_statement_end(parser), "too many elements at: %.60s", parser->at);
    return tensor;
}

struct tensor test_tensor(const char *text)
{
    return parse_tensor(&(struct parser){.at = text});
}

static struct value *parse_operand(struct parser *parser)
{
    if (accept(parser, "{}"))
        return graph_vector_i64(parser->graph, NULL, 0);
    if (accept(parser, "{")) {
        struct ints list = parse_ints(parser);
        expect(parser, "}");
        return graph_vector_i64(parser->graph, list.at, list.count);
    }
    if (isdigit((unsigned char)*parser->at) || *parser->at == '-')
        return graph_scalar_f32(parser->graph, (float)parse_number(parser, NULL));
    const char *name = parse_word(parser);
    struct value *value = name_map_get(&parser->values, name);
    REQUIRE(value || strcmp(name, "_") == 0, "no value %s", name);
    return value;
}

static void parse_attr(struct parser *parser, const struct op *op, char *attrs)
{
    const char *name = parse_word(parser);
    const struct attr *attr = op->attrs;
    while (attr && attr->name && strcmp(attr->name, name) != 0)
        attr++;
    REQUIRE(attr && attr->name, "%s has no attribute %s", op->name, name);
    expect(parser, "=");

    void *field = attrs + attr->offset;
    if (attr->kind == ATTR_KIND_BOOL) {
        const char *word = parse_word(parser);
        *(bool *)field = strcmp(word, "true") == 0 || strcmp(word, "1") == 0;
    } else if (attr->kind == ATTR_KIND_ENUM) {
        const char *word = parse_word(parser);
        for (*(int *)field = 0; strcmp(attr->enum_name(*(int *)field), word) != 0;)
            REQUIRE(attr->enum_name(++*(int *)field), "%s cannot be %s", name, word);
    } else if (attr->kind == ATTR_KIND_F32) {
        *(float *)field = (float)parse_number(parser, NULL);
    } else if (attr->kind == ATTR_KIND_INTS) {
        *(struct ints *)field = at_statement_end(parser) ? (struct ints){0} : parse_ints(parser);
    } else {
        struct ints list = parse_ints(parser);
        REQUIRE(list.count * sizeof(int64_t) == attr->size_bytes, "%s has another length", name);
        memcpy(field, list.at, attr->size_bytes);
    }
}

static void *parse_attrs(struct parser *parser, const struct op *op)
{
    char *attrs = keep_new(1, op->attrs_bytes);
    for (const struct attr *attr = op->attrs; attr && attr->name; attr++)
        if (strcmp(attr->name, "strides") == 0 || strcmp(attr->name, "dilations") == 0)
            memcpy(attrs + attr->offset, (int64_t[]){1, 1, 1}, attr->size_bytes);
    while (!at_statement_end(parser))
        parse_attr(parser, op, attrs);
    return attrs;
}

static void define(struct parser *parser, const char *name, struct value *value)
{
    if (!value)
        return;
    value->name = name;
    REQUIRE(name_map_put(&parser->values, name, value), "out of memory");
}

static void parse_node(struct parser *parser, const char *first_name)
{
    const char *names[MAX_OUTPUTS] = {first_name};
    size_t n_outputs = 1, n_inputs = 0, which = 0;
    while (accept(parser, ","))
        names[n_outputs++] = parse_word(parser);
    expect(parser, "=");
    const char *op_name = parse_word(parser);
    while (strcmp(ops[which]->name, op_name) != 0)
        REQUIRE(++which < COUNT_OF(ops), "no operator %s", op_name);

    struct value **inputs = keep_new(strcspn(parser->at, ")"), sizeof(struct value *));
    for (expect(parser, "("); !accept(parser, ")"); accept(parser, ","))
        inputs[n_inputs++] = parse_operand(parser);
    parser->graph->node_name = first_name;
    struct node *node = graph_add_node(parser->graph, ops[which], parse_attrs(parser, ops[which]),
                                       inputs, n_inputs, n_outputs);
    for (size_t i = 0; node && i < n_outputs; i++)
        define(parser, names[i], node->outputs[i]);
}

static void parse_statement(struct parser *parser)
{
    struct graph *graph = parser->graph;
    if (accept(parser, "input ")) {
        const char *name = parse_word(parser), *rows_name = NULL;
        expect(parser, ":");
        struct tensor type = parse_type(parser, &rows_name);
        define(parser, name, graph_add_input(graph, name, type.dtype, &type.shape, rows_name));
    } else if (accept(parser, "const ")) {
        const char *name = parse_word(parser);
        expect(parser, ":");
        struct tensor tensor = parse_tensor(parser);
        define(parser, name, graph_constant(graph, tensor.dtype, &tensor.shape, tensor.data));
    } else if (accept(parser, "output ")) {
        do {
            const char *name = parse_word(parser);
            graph_add_output(graph, name, name_map_get(&parser->values, name));
        } while (accept(parser, ","));
    } else {
        parse_node(parser, parse_word(parser));
    }
}

struct graph *test_graph(const char *text)
{
    struct error err = {0};
    struct parser parser = {.at = text, .graph = graph_new("text", &err)};
    REQUIRE(parser.graph, "%s", err.message);
    while (parser.at += strspn(parser.at, " ;\n"), *parser.at && !graph_failed(parser.graph))
        parse_statement(&parser);
    name_map_clear(&parser.values);
    return parser.graph;
}

struct model *test_model(const char *text, const struct model_options *options)
{
    struct error err = {0};
    struct model *model =
        model_compile(test_graph(text), options ? options : &(struct model_options){0}, &err);
    REQUIRE(model, "%s", err.message);
    return keep(model);
}

const char *test_model_text(const struct model *model)
{
    struct buffer text = {0};
    model_print_graph(model, &text);
    return keep(text.data);
}

struct test_call {
    const struct binding *binding;
    struct run run;
    struct error *err;
    bool succeeded;
};

static void call_binding(void *context, struct worker *worker)
{
    struct test_call *call = context;
    call->succeeded = binding_run(call->binding, worker, &call->run, call->err);
}

static bool deliver(void *outputs, size_t index, const struct tensor *result,
                    struct error *err UNUSED)
{
    struct tensor *copy = (struct tensor *)outputs + index;
    *copy = guarded_tensor(result->dtype, result->shape);
    memcpy(copy->data, result->data, tensor_bytes(result));
    return true;
}

const struct tensor *test_try_run(struct model *model, const struct tensor *inputs,
                                  struct error *err)
{
    OWNED(binding) *binding = model_bind(model, inputs, err);
    OWNED(pool) *pool = binding ? pool_new(2, NULL, err) : NULL;
    if (!pool)
        return NULL;
    size_t count = model_info(model)->n_outputs;
    struct tensor *outputs = keep_new(count, sizeof *outputs);
    void **places = keep_new(count, sizeof *places);
    for (size_t i = 0; binding_info(binding)->outputs && i < count; i++) {
        const struct tensor *type = &binding_info(binding)->outputs[i];
        outputs[i] = guarded_tensor(type->dtype, type->shape);
        places[i] = outputs[i].data;
    }
    struct test_call call = {
        binding,
        {.inputs = inputs, .outputs = places, .deliver = deliver, .context = outputs},
        err,
        false};
    pool_call(pool, call_binding, &call);
    return call.succeeded ? outputs : NULL;
}

const struct tensor *test_run(struct model *model, const struct tensor *inputs)
{
    struct error err = {0};
    const struct tensor *outputs = test_try_run(model, inputs, &err);
    REQUIRE(outputs, "%s", err.message);
    return outputs;
}

const char *test_refusal(const char *text, const struct tensor *inputs)
{
    struct error err = {0};
    if (inputs) {
        REQUIRE(!test_try_run(test_model(text, NULL), inputs, &err), "it ran: %s", text);
    } else {
        OWNED(model) *model = model_compile(test_graph(text), &(struct model_options){0}, &err);
        REQUIRE(!model, "it loaded: %s", text);
    }
    return test_format("%s", err.message);
}
