#include "engine/ir/print.h"

#include <inttypes.h>
#include <string.h>

#include "base/mem.h"

static void print_name(const struct value *value, struct buffer *out)
{
    if (!value)
        buffer_puts(out, "_");
    else if (value->name)
        buffer_puts(out, value->name);
    else
        buffer_printf(out, "%%%zu", value->id);
}

static void print_declaration(const struct value *value, struct buffer *out)
{
    print_name(value, out);
    buffer_printf(out, ": %s", type_text(&value->type).text);
}

static void print_constant(const struct value *value, struct buffer *out)
{
    buffer_puts(out, "const ");
    print_declaration(value, out);
    struct tensor tensor = value_tensor(value);
    size_t count = shape_count(&tensor.shape);
    for (size_t i = 0; tensor.data && count <= MAX_RANK && i < count; i++) {
        struct dim element = type_element(&value->type, i);
        if (dim_is_const(element))
            buffer_printf(out, "%s %" PRId64, i ? "" : " =", element.size);
        else if (tensor.dtype == DTYPE_F32)
            buffer_printf(out, "%s %g", i ? "" : " =", ((const float *)tensor.data)[i]);
    }
    buffer_puts(out, "\n");
}

static void print_list(struct ints list, struct buffer *out)
{
    for (size_t i = 0; i < list.count; i++)
        buffer_printf(out, "%s%" PRId64, i ? "," : "", list.at[i]);
}

static void print_attr(const struct attr *attr, const char *field, struct buffer *out)
{
    size_t zeros = 0;
    while (zeros < attr->size_bytes && !field[zeros])
        zeros++;
    if (zeros == attr->size_bytes && attr->kind != ATTR_KIND_ENUM)
        return;
    if (attr->kind == ATTR_KIND_ENUM && strcmp(attr->enum_name(*(const int *)field), "none") == 0)
        return;

    buffer_printf(out, " %s=", attr->name);
    switch (attr->kind) {
    case ATTR_KIND_BOOL:
        buffer_puts(out, "true");
        break;
    case ATTR_KIND_ENUM:
        buffer_puts(out, attr->enum_name(*(const int *)field));
        break;
    case ATTR_KIND_I64:
        print_list((struct ints){attr->size_bytes / sizeof(int64_t), (const int64_t *)field}, out);
        break;
    case ATTR_KIND_F32:
        buffer_printf(out, "%g", *(const float *)field);
        break;
    case ATTR_KIND_INTS:
        print_list(*(const struct ints *)field, out);
        break;
    }
}

void node_print(const struct node *node, struct buffer *out)
{
    for (size_t i = 0; i < node->n_outputs; i++) {
        buffer_puts(out, i ? ", " : "");
        print_declaration(node->outputs[i], out);
    }
    buffer_printf(out, " = %s(", node->op->name);
    size_t n_inputs = node->n_inputs;
    while (!node->inputs[n_inputs - 1])
        n_inputs--;
    for (size_t i = 0; i < n_inputs; i++) {
        buffer_puts(out, i ? ", " : "");
        print_name(node->inputs[i], out);
    }
    buffer_puts(out, ")");
    for (const struct attr *attr = node->op->attrs; attr && attr->name; attr++)
        print_attr(attr, (const char *)node->attrs + attr->offset, out);
    buffer_puts(out, "\n");
}

static void declare_once(const struct value *value, bool *declared, struct buffer *out)
{
    if (!value || !value->is_constant || declared[value->id])
        return;
    declared[value->id] = true;
    print_constant(value, out);
}

void graph_print(const struct graph *graph, struct buffer *out)
{
    AUTO_FREE bool *declared = mem_new(graph->n_values, sizeof *declared);
    if (!declared) {
        out->failed = true;
        return;
    }
    for (size_t i = 0; i < graph->n_inputs; i++) {
        buffer_puts(out, "input ");
        print_declaration(graph->inputs[i].value, out);
        buffer_puts(out, "\n");
    }
    for (const struct node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->n_inputs; i++)
            declare_once(node->inputs[i], declared, out);
        node_print(node, out);
    }
    for (size_t i = 0; i < graph->n_outputs; i++) {
        declare_once(graph->outputs[i].value, declared, out);
        buffer_printf(out, "output %s = ", graph->outputs[i].name);
        print_name(graph->outputs[i].value, out);
        buffer_puts(out, "\n");
    }
}
