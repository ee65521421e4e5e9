/* Pooling over windows, and the operators that spread windows out again. */
#include <inttypes.h>

#include "engine/import/onnx/geometry.h"
#include "engine/import/onnx/operators.h"
#include "engine/ops/operands.h"
#include "engine/ops/window.h"

static struct geometry read_pool_geometry(struct onnx_node *node)
{
    if (!onnx_ints(node, "kernel_shape").count)
        onnx_invalid(node, "attribute kernel_shape is missing");
    return onnx_read_geometry(node);
}

static struct value *pooled(struct onnx_node *node, const struct geometry *geometry,
                            enum pool_kind kind, struct value *x)
{
    struct pool_attrs attrs = {
        .kind = kind,
        .ceil_mode = onnx_flag(node, "ceil_mode", false),
        .counts_padding = kind == POOL_MEAN && onnx_flag(node, "count_include_pad", false),
    };
    x = onnx_to_channels_last(node, x, geometry->n_axes);
    struct value *y = emit_sliding_pool(node->graph, &geometry->sliding, attrs, x);
    return onnx_to_channels_first(node, y, geometry->n_axes);
}

static struct value *lower_average_pool(struct onnx_node *node)
{
    struct geometry geometry = read_pool_geometry(node);
    return pooled(node, &geometry, POOL_MEAN, node->inputs[0]);
}

static struct value *lower_max_pool(struct onnx_node *node)
{
    struct geometry geometry = read_pool_geometry(node);
    struct pool_indices_attrs attrs = {geometry.sliding, onnx_flag(node, "ceil_mode", false),
                                       onnx_flag(node, "storage_order", false)};
    struct value *y = pooled(node, &geometry, POOL_MAX, node->inputs[0]);
    if (node->n_outputs > 1) {
        struct value *x = emit_cast(node->graph, node->inputs[0], DTYPE_F32);
        node->outputs[1] = graph_emit(node->graph, &op_pool_indices, &attrs, x);
    }
    return y;
}

/* The smallest shape that the pool would turn into the input's. */
static struct value *unpooled_sizes(struct onnx_node *node, const struct geometry *geometry)
{
    struct graph *graph = node->graph;
    const struct sliding *s = &geometry->sliding;
    int64_t factors[MAX_RANK] = {1, 1}, extras[MAX_RANK] = {0};
    if (!graph_failed(graph))
        sliding_check(s, &graph->error);
    for (int i = 0; i < geometry->n_axes && !graph_failed(graph); i++) {
        int axis = (geometry->n_axes == 1) + i;
        if (s->kernel[axis] < 1)
            return onnx_invalid(node, "kernel_shape is not positive");
        factors[2 + i] = s->strides[axis];
        extras[2 + i] = s->kernel[axis] - s->strides[axis] - s->before[axis] - s->after[axis];
    }
    size_t rank = (size_t)geometry->n_axes + 2;
    struct value *sizes = emit_shape(graph, node->inputs[0]);
    sizes = emit_binary(graph, BINARY_MUL, sizes, graph_vector_i64(graph, factors, rank));
    return emit_binary(graph, BINARY_ADD, sizes, graph_vector_i64(graph, extras, rank));
}

/* With an output_shape of its own, the indices may count in that or in the smallest shape: the
 * standard's text and its example disagree. Those that a MaxPool made count in the shape it saw. */
static void check_output_shape(struct onnx_node *node, const struct value *smallest)
{
    const struct value *given = node->inputs[2];
    if (graph_failed(node->graph) || value_made_by(node->inputs[1], &op_pool_indices))
        return;
    for (int64_t i = 0; i < list_length(&smallest->type); i++)
        if (list_length(&given->type) != list_length(&smallest->type) ||
            !dim_same(type_element(&given->type, (size_t)i),
                      type_element(&smallest->type, (size_t)i)))
            graph_fail(node->graph, ERROR_UNSUPPORTED,
                       "output_shape, with indices that no MaxPool made");
}

static struct value *lower_max_unpool(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct geometry geometry = read_pool_geometry(node);
    struct value *x = node->inputs[0], *sizes = unpooled_sizes(node, &geometry);
    if (node->inputs[2]) {
        check_output_shape(node, sizes);
        sizes = node->inputs[2];
    }
    if (graph_failed(graph))
        return NULL;
    struct value *zero = emit_zero(graph, x->type.dtype);
    struct value *y =
        emit_reshape(graph, graph_emit(graph, &op_expand, NULL, zero, sizes), INTS(-1));
    struct value *indices = emit_reshape(graph, node->inputs[1], INTS(-1));
    y = graph_emit(graph, &op_scatter, NULL, y, indices, emit_reshape(graph, x, INTS(-1)));
    return reshape_to(graph, y, sizes);
}

static struct value *lower_col2im(struct onnx_node *node)
{
    int64_t n_axes = node->inputs[1] ? list_length(&node->inputs[1]->type) : 2;
    if (n_axes < 2)
        graph_fail(node->graph, ERROR_UNSUPPORTED, "an image_shape without two or three sizes");
    struct col2im_attrs attrs = {onnx_read_steps(node, n_axes).sliding};
    return graph_emit_array(node->graph, &op_col2im, &attrs, node->inputs, 3);
}

enum { OVER_WINDOWS, OVER_IMAGE };

static struct value *lower_lp_pool(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    int64_t p = onnx_int(node, "p", 2);
    if (p < 1)
        onnx_invalid(node, "p is %" PRId64 ", not 1 or more", p);
    struct value *x = node->inputs[0];
    x = p == 2 ? emit_square(graph, x) : emit_unary(graph, UNARY_ABS, x);
    x = p > 2 ? emit_with_number(graph, BINARY_POW, x, (float)p) : x;
    if (node->variant == OVER_IMAGE) {
        struct value *axes = onnx_axis_range(node, 2, onnx_rank(node, x));
        struct reduce_attrs sum = {.kind = REDUCE_SUM, .empty_is_none = true};
        x = graph_emit(graph, &op_reduce, &sum, x, axes);
    } else {
        struct geometry geometry = read_pool_geometry(node);
        x = pooled(node, &geometry, POOL_SUM, x);
    }
    if (p > 2)
        return emit_with_number(graph, BINARY_POW, x, 1 / (float)p);
    return p == 2 ? emit_unary(graph, UNARY_SQRT, x) : x;
}

const struct onnx_operator onnx_pooling_operators[] = {
    {"AveragePool", 1, 1, .lower = lower_average_pool, .only_f32 = true},
    {"Col2Im", 3, 3, .lower = lower_col2im},
    {"GlobalLpPool", 1, 1, .lower = lower_lp_pool, .variant = OVER_IMAGE, .only_f32 = true},
    {"LpPool", 1, 1, .lower = lower_lp_pool, .only_f32 = true},
    {"MaxPool", 1, 1, .lower = lower_max_pool},
    {"MaxUnpool", 2, 3, .lower = lower_max_unpool},
    {0},
};
