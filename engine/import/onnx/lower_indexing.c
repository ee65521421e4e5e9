/* Operators that count, gather and scatter by index, or select by value. */
#include "engine/import/indexing.h"
#include "engine/import/onnx/operators.h"

enum { BY_ELEMENTS, BY_TUPLES };
enum { SUMS, PRODUCTS };

static struct value *lower_range(struct onnx_node *node)
{
    onnx_ignore(node, "stash_type");
    return graph_emit_array(node->graph, &op_range, NULL, node->inputs, 3);
}

static struct value *lower_tile(struct onnx_node *node)
{
    return graph_emit_array(node->graph, &op_tile, NULL, node->inputs, 2);
}

static struct value *lower_det(struct onnx_node *node)
{
    return graph_emit(node->graph, &op_determinant, NULL, node->inputs[0]);
}

static struct value *lower_cumulate(struct onnx_node *node)
{
    struct cumulate_attrs attrs = {.product = node->variant == PRODUCTS};
    attrs.exclusive = onnx_flag(node, "exclusive", false);
    attrs.reverse = onnx_flag(node, "reverse", false);
    return graph_emit_array(node->graph, &op_cumulate, &attrs, node->inputs, 2);
}

static struct value *lower_pick(struct onnx_node *node)
{
    struct addressing attrs = {.tuples = node->variant == BY_TUPLES};
    attrs.axis = onnx_int(node, attrs.tuples ? "batch_dims" : "axis", 0);
    attrs.batch_axes = attrs.tuples ? attrs.axis : 0;
    return graph_emit_array(node->graph, &op_pick, &attrs, node->inputs, 2);
}

static struct value *lower_scatter(struct onnx_node *node)
{
    static const enum binary_kind kinds[] = {BINARY_ADD, BINARY_MUL, BINARY_MAX, BINARY_MIN};
    int reduction = onnx_choice(node, "reduction", CHOICES("none", "add", "mul", "max", "min"));
    struct scatter_attrs attrs = {.addressing.tuples = node->variant == BY_TUPLES,
                                  .combines = reduction > 0};
    if (attrs.combines)
        attrs.kind = kinds[reduction - 1];
    if (!attrs.addressing.tuples)
        attrs.addressing.axis = onnx_int(node, "axis", 0);
    return graph_emit_array(node->graph, &op_scatter, &attrs, node->inputs, 3);
}

static struct value *lower_tensor_scatter(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *cache = node->inputs[0], *update = node->inputs[1], *starts = node->inputs[2];
    bool is_circular = onnx_choice(node, "mode", CHOICES("linear", "circular"));
    int axis = onnx_axis(node, cache, onnx_int(node, "axis", -2));
    if (axis == 0)
        return onnx_invalid(node, "the axis of the sequences is that of the batch");

    struct value *places = indexing_count_up(graph, indexing_size(graph, update, axis), 1);
    if (starts)
        places = emit_binary(graph, BINARY_ADD, emit_unsqueeze(graph, starts, INTS(1, 2)), places);
    if (is_circular)
        places = emit_binary(graph, BINARY_MOD, places, indexing_size(graph, cache, axis));
    struct scatter_attrs attrs = {.addressing = {true, axis, .batch_axes = starts != NULL}};
    return graph_emit(graph, &op_scatter, &attrs, cache, places, update);
}

static struct value *lower_reverse_sequence(struct onnx_node *node)
{
    struct value *x = node->inputs[0];
    int batch_axis = onnx_axis(node, x, onnx_int(node, "batch_axis", 1));
    int time_axis = onnx_axis(node, x, onnx_int(node, "time_axis", 0));
    if (batch_axis + time_axis != 1)
        return onnx_invalid(node, "of batch_axis and time_axis, one must be 0 and the other 1");
    return indexing_reverse_sequences(node->graph, x, node->inputs[1], batch_axis, time_axis);
}

static struct value *lower_center_crop_pad(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0], *axes = onnx_value(node, "axes", KIND_INTS);
    struct value *sizes = emit_shape(graph, x);
    if (axes)
        sizes = graph_emit(graph, &op_gather, NULL, sizes, axes);
    struct value *wanted = emit_cast(graph, node->inputs[1], DTYPE_I64);
    wanted = reshape_to(graph, wanted, emit_shape(graph, sizes));
    struct value *growth = emit_binary(graph, BINARY_SUB, wanted, sizes);
    struct value *before = emit_binary(graph, BINARY_DIV, growth, emit_i64(graph, 2));
    struct value *after = emit_binary(graph, BINARY_SUB, growth, before);
    struct value *pads = graph_emit(graph, &op_concat, NULL, before, after);
    return graph_emit(graph, &op_pad, NULL, x, pads, NULL, axes);
}

/* Where the columns of x's matrices stand to diagonal k: `kind` compares the two. */
static struct value *compare_with_diagonal(struct graph *graph, struct value *x, struct value *k,
                                           enum binary_kind kind)
{
    k = emit_binary(graph, BINARY_MIN, k, emit_i64(graph, MAX_ELEMENTS)); /* lest it wrap */
    struct value *rows = indexing_count_up(graph, indexing_size(graph, x, -2), 1);
    struct value *columns = indexing_count_up(graph, indexing_size(graph, x, -1), 0);
    return emit_binary(graph, kind, columns, emit_binary(graph, BINARY_ADD, rows, k));
}

static struct value *lower_trilu(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    bool upper = onnx_flag(node, "upper", true);
    struct value *x = node->inputs[0], *k = node->inputs[1];
    if (!x)
        return NULL;
    k = k ? emit_reshape(graph, k, INTS(1)) : emit_i64(graph, 0);
    struct value *zero = emit_zero(graph, x->type.dtype);
    struct value *is_left =
        compare_with_diagonal(graph, x, k, upper ? BINARY_LESS : BINARY_LESS_EQUAL);
    return graph_emit(graph, &op_where, NULL, is_left, upper ? zero : x, upper ? x : zero);
}

static struct value *lower_eye_like(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *x = node->inputs[0], *k = emit_i64(graph, onnx_int(node, "k", 0));
    enum dtype dtype = onnx_dtype_attribute(node, "dtype");
    if (x && x->type.rank != 2 && x->type.rank != RANK_UNKNOWN)
        return onnx_invalid(node, "the input, %s, is no matrix", type_text(&x->type).text);
    return emit_cast(graph, compare_with_diagonal(graph, x, k, BINARY_EQUAL),
                     dtype == DTYPE_NONE ? dtype_of(x) : dtype);
}

static struct value *lower_one_hot(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    int64_t axis = onnx_int(node, "axis", -1);
    struct value *indices = emit_cast(graph, node->inputs[0], DTYPE_I64);
    int rank = axis == -1 ? 0 : onnx_rank(node, indices);
    if (axis < -1 - rank || axis > rank)
        return onnx_invalid(node, "the axis is out of range for rank %d", rank + 1);

    struct value *depth = emit_cast(graph, node->inputs[1], DTYPE_I64);
    struct value *zero = emit_i64(graph, 0), *one = emit_i64(graph, 1);
    depth = emit_reshape(graph, depth, (struct ints){0});
    if (node->opset >= 11) {
        struct value *is_negative = emit_binary(graph, BINARY_LESS, indices, zero);
        struct value *from_end = emit_binary(graph, BINARY_ADD, indices, depth);
        indices = graph_emit(graph, &op_where, NULL, is_negative, from_end, indices);
    }
    struct value *values = emit_reshape(graph, node->inputs[2], INTS(2));
    struct value *off = graph_emit(graph, &op_gather, NULL, values, zero);
    struct value *on = graph_emit(graph, &op_gather, NULL, values, one);
    return indexing_one_hot(graph, indices, depth, off, on,
                            (int)(axis < 0 ? -1 - axis : rank - axis));
}

/* An order that need not be sorted may as well be. */
static struct value *lower_top_k(struct onnx_node *node)
{
    struct topk_attrs attrs = {onnx_int(node, "axis", -1), !onnx_flag(node, "largest", true)};
    struct value *inputs[] = {node->inputs[0], onnx_operand(node, "k", KIND_INT, 1)};
    onnx_ignore(node, "sorted");
    struct node *top = graph_add_node(node->graph, &op_topk, &attrs, inputs, 2, 2);
    if (!top)
        return NULL;
    onnx_set_output(node, 1, top->outputs[1]);
    return top->outputs[0];
}

static struct value *lower_non_zero(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct value *sizes = emit_shape(graph, node->inputs[0]);
    return indexing_coordinates(graph, indexing_nonzero(graph, node->inputs[0]), sizes, 1);
}

static struct value *lower_compress(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct axis_attrs attrs = {onnx_int(node, "axis", 0)};
    struct value *x = node->inputs[0], *places = indexing_nonzero(graph, node->inputs[1]);
    if (!onnx_has(node, "axis"))
        x = emit_reshape(graph, x, INTS(-1));
    return graph_emit(graph, &op_gather, &attrs, x, places);
}

static struct value *lower_unique(struct onnx_node *node)
{
    enum { FIRSTS, COUNT, INVERSE, OCCURRENCES };
    struct graph *graph = node->graph;
    struct unique_attrs attrs = {onnx_flag(node, "sorted", true)};
    struct value *x = node->inputs[0];
    int axis = 0;
    if (onnx_has(node, "axis"))
        axis = onnx_axis(node, x, onnx_int(node, "axis", 0));
    else
        x = emit_reshape(graph, x, INTS(-1));
    struct value *slices = emit_move_axis(graph, x, axis, 0);
    struct node *unique = graph_add_node(graph, &op_unique, &attrs, &slices, 1, 4);
    if (!unique)
        return NULL;

    struct value **found = unique->outputs;
    struct value *firsts = indexing_first(graph, found[FIRSTS], found[COUNT]);
    onnx_set_output(node, 1, firsts);
    onnx_set_output(node, 2, found[INVERSE]);
    onnx_set_output(node, 3, indexing_first(graph, found[OCCURRENCES], found[COUNT]));
    return graph_emit(graph, &op_gather, &(struct axis_attrs){axis}, x, firsts);
}

static struct value *lower_non_max_suppression(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    struct suppress_attrs attrs = {onnx_flag(node, "center_point_box", false), .joined = true};
    struct value *const *in = node->inputs;
    struct value *limit = in[2] ? in[2] : emit_i64(graph, 0);
    struct value *max_overlap = in[3] ? in[3] : graph_scalar_f32(graph, 0);
    struct value *sizes = emit_shape(graph, in[1]);
    struct value *inputs[] = {in[0], in[1], limit, max_overlap, in[4]};
    struct node *found = graph_add_node(graph, &op_suppress, &attrs, inputs, COUNT_OF(inputs), 2);
    if (!found)
        return NULL;
    struct value *places = indexing_first(graph, found->outputs[0], found->outputs[1]);
    return indexing_coordinates(graph, places, sizes, 0);
}

const struct onnx_operator onnx_indexing_operators[] = {
    {"CenterCropPad", 2, 2, .lower = lower_center_crop_pad, .takes_half_floats = true},
    {"Compress", 2, 2, .lower = lower_compress, .takes_half_floats = true},
    {"CumProd", 2, 2, .lower = lower_cumulate, .variant = PRODUCTS},
    {"CumSum", 2, 2, .lower = lower_cumulate, .variant = SUMS},
    {"Det", 1, 1, .lower = lower_det},
    {"EyeLike", 1, 1, .lower = lower_eye_like, .takes_half_floats = true},
    {"GatherElements", 2, 2, .lower = lower_pick, .variant = BY_ELEMENTS,
     .takes_half_floats = true},
    {"GatherND", 2, 2, .lower = lower_pick, .variant = BY_TUPLES, .takes_half_floats = true},
    {"NonMaxSuppression", 2, 5, .lower = lower_non_max_suppression},
    {"NonZero", 1, 1, .lower = lower_non_zero, .takes_half_floats = true},
    {"OneHot", 3, 3, .lower = lower_one_hot, .takes_half_floats = true},
    {"Range", 3, 3, .lower = lower_range},
    {"ReverseSequence", 2, 2, .lower = lower_reverse_sequence, .takes_half_floats = true},
    {"Scatter", 3, 3, .lower = lower_scatter, .variant = BY_ELEMENTS},
    {"ScatterElements", 3, 3, .lower = lower_scatter, .variant = BY_ELEMENTS},
    {"ScatterND", 3, 3, .lower = lower_scatter, .variant = BY_TUPLES},
    {"TensorScatter", 2, 3, .lower = lower_tensor_scatter, .takes_half_floats = true},
    {"Tile", 2, 2, .lower = lower_tile, .takes_half_floats = true},
    {"TopK", 1, 2, .lower = lower_top_k},
    {"Trilu", 1, 2, .lower = lower_trilu, .takes_half_floats = true},
    {"Unique", 1, 1, .lower = lower_unique, .takes_half_floats = true},
    {0},
};
