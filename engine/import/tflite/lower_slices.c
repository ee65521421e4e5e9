/* Operators that take parts of a tensor. They work on the stored elements. */
#include <inttypes.h>

#include "engine/import/tflite/operation.h"
#include "kernels/wide.h"

enum { INPUT_X, INPUT_BEGIN, INPUT_END, INPUT_STRIDES };

/* A place along an axis: `number`, unless a request decides it. Then `value` is an i64[1]. */
struct position {
    int64_t number;
    struct value *value;
};

/* The arguments of one Slice. */
struct ranges {
    size_t count;
    struct position starts[MAX_RANK], ends[MAX_RANK];
    int64_t axes[MAX_RANK], steps[MAX_RANK];
};

static struct position fixed(int64_t number)
{
    return (struct position){number, NULL};
}

static struct value *position_value(struct graph *graph, struct position position)
{
    return position.value ? position.value : emit_ints(graph, INTS(position.number));
}

static struct position combine(struct graph *graph, enum binary_kind kind, struct position a,
                               struct position b)
{
    if (a.value || b.value) {
        struct value *left = position_value(graph, a);
        return (struct position){0, emit_binary(graph, kind, left, position_value(graph, b))};
    }
    union wide result = {.i = a.number};
    wide_binary(&result, &(union wide){.i = b.number}, 1, DTYPE_I64, kind);
    return fixed(result.i);
}

static struct position axis_size(struct graph *graph, struct value *x, int axis)
{
    if (dim_is_const(x->type.dims[axis]))
        return fixed(x->type.dims[axis].size);
    return (struct position){0, size_of(graph, x, axis)};
}

/* An element of a list whose type and length have been checked. */
static struct position position_at(struct operation *op, size_t input, int64_t index)
{
    struct graph *graph = op->graph;
    struct dim element = type_element(&operation_input(op, input)->type, (size_t)index);
    if (dim_is_const(element))
        return fixed(element.size);
    struct value *list = emit_cast(graph, operation_list(op, input), DTYPE_I64);
    struct value *at = emit_ints(graph, INTS(index));
    return (struct position){0, graph_emit(graph, &op_gather, NULL, list, at)};
}

static int64_t constant_at(struct operation *op, size_t input, int64_t index)
{
    struct dim element = type_element(&operation_input(op, input)->type, (size_t)index);
    if (!dim_is_const(element))
        operation_refuse(op, ERROR_UNSUPPORTED, "input %zu is not constant", input);
    return element.size;
}

static void add_range(struct ranges *ranges, int64_t axis, struct position start,
                      struct position end, int64_t step)
{
    size_t i = ranges->count++;
    ranges->axes[i] = axis;
    ranges->starts[i] = start;
    ranges->ends[i] = end;
    ranges->steps[i] = step;
}

static struct value *join_positions(struct graph *graph, const struct position *list, size_t count)
{
    int64_t numbers[MAX_RANK];
    struct value *parts[MAX_RANK];
    bool all_fixed = true;
    for (size_t i = 0; i < count; i++) {
        numbers[i] = list[i].number;
        all_fixed &= !list[i].value;
    }
    if (all_fixed)
        return graph_vector_i64(graph, numbers, count);
    for (size_t i = 0; i < count; i++)
        parts[i] = position_value(graph, list[i]);
    return graph_emit_array(graph, &op_concat, NULL, parts, count);
}

static struct value *emit_ranges(struct graph *graph, struct value *x, const struct ranges *ranges)
{
    if (!ranges->count)
        return x;
    struct value *starts = join_positions(graph, ranges->starts, ranges->count);
    struct value *ends = join_positions(graph, ranges->ends, ranges->count);
    struct value *axes = graph_vector_i64(graph, ranges->axes, ranges->count);
    struct value *steps = graph_vector_i64(graph, ranges->steps, ranges->count);
    return graph_emit(graph, &op_slice, NULL, x, starts, ends, axes, steps);
}

/* Takes one place along an axis, and drops the axis. */
static struct value *emit_pick(struct graph *graph, struct value *x, int64_t axis,
                               struct position place)
{
    struct value *index =
        place.value ? emit_squeeze(graph, place.value, INTS(0)) : emit_i64(graph, place.number);
    return graph_emit(graph, &op_gather, &(struct axis_attrs){axis}, x, index);
}

/* Ranges that take everything are left out, so that axis 0 stays free for batching. */
static bool takes_all(struct dim size, struct position start, struct position end)
{
    int64_t limit = dim_is_const(size) ? size.size : INT64_MAX;
    return !start.value && !end.value && start.number == 0 && end.number >= limit;
}

/* A length of -1 reaches to the end. */
static struct position slice_end(struct operation *op, struct dim size, struct position start,
                                 struct position length)
{
    struct graph *graph = op->graph;
    if (!start.value && !length.value) {
        int64_t limit = dim_is_const(size) ? size.size : MAX_ELEMENTS;
        if (start.number >= 0 && start.number <= limit && length.number >= -1 &&
            length.number <= limit - start.number)
            return fixed(length.number == -1 ? INT64_MAX : start.number + length.number);
        operation_refuse(op, ERROR_INVALID,
                         "begin %" PRId64 " and size %" PRId64 " are out of range", start.number,
                         length.number);
    }
    struct value *count = position_value(graph, length);
    struct value *end = emit_binary(graph, BINARY_ADD, position_value(graph, start), count);
    struct value *open = emit_binary(graph, BINARY_LESS, count, emit_ints(graph, INTS(0)));
    struct value *last = emit_ints(graph, INTS(INT64_MAX));
    return (struct position){0, graph_emit(graph, &op_where, NULL, open, last, end)};
}

static void lower_slice(struct operation *op)
{
    struct value *x = operation_input(op, INPUT_X);
    int rank = operation_rank(op, INPUT_X);
    if (operation_list_length(op, INPUT_BEGIN) != rank ||
        operation_list_length(op, INPUT_END) != rank)
        operation_refuse(op, ERROR_INVALID, "begin and size need an element for each of %d axes",
                         rank);

    struct ranges ranges = {0};
    for (int axis = 0; axis < rank && !graph_failed(op->graph); axis++) {
        struct dim size = x->type.dims[axis];
        struct position start = position_at(op, INPUT_BEGIN, axis);
        struct position end = slice_end(op, size, start, position_at(op, INPUT_END, axis));
        if (!takes_all(size, start, end))
            add_range(&ranges, axis, start, end, 1);
    }
    operation_output_moved(op, 0, emit_ranges(op->graph, x, &ranges), op->inputs[INPUT_X]);
}

/* STRIDED_SLICE is Python's indexing. Bit i of each mask is about the i-th subscript. */
enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_AXIS_MASK, END_IS_OFFSET };
enum { MAX_SUBSCRIPTS = 2 * MAX_RANK };

struct subscripts {
    struct ranges reversals, ranges, picks; /* a pick has only a start */
    size_t n_new_axes;
    int64_t new_axes[MAX_SUBSCRIPTS];
};

static bool is_masked(const struct operation *op, size_t mask, int64_t subscript)
{
    return flat_u32(op->options, mask) >> subscript & 1;
}

/* The same place, counted along the reversed axis. */
static struct position mirror(struct graph *graph, struct position position)
{
    if (position.value)
        position.value = emit_binary(graph, BINARY_SUB, emit_ints(graph, INTS(-1)), position.value);
    position.number = -1 - position.number;
    return position;
}

static struct position range_limit(struct operation *op, size_t input, int64_t subscript,
                                   bool reversed)
{
    if (is_masked(op, input == INPUT_BEGIN ? BEGIN_MASK : END_MASK, subscript))
        return fixed(input == INPUT_BEGIN ? 0 : INT64_MAX);
    struct position position = position_at(op, input, subscript);
    return reversed ? mirror(op->graph, position) : position;
}

static void add_subscript(struct operation *op, struct subscripts *plan, int64_t subscript,
                          int axis)
{
    int64_t stride = constant_at(op, INPUT_STRIDES, subscript);
    if (stride == 0 || stride == INT64_MIN) {
        operation_refuse(op, ERROR_INVALID, "a stride is %" PRId64, stride);
        return;
    }
    if (is_masked(op, SHRINK_AXIS_MASK, subscript)) {
        if (stride < 0)
            operation_refuse(op, ERROR_INVALID, "an axis that shrinks has a negative stride");
        add_range(&plan->picks, axis, range_limit(op, INPUT_BEGIN, subscript, false), fixed(0), 1);
        return;
    }
    /* Going backwards, Slice clamps its start otherwise than Python does; forwards they agree. */
    if (stride < 0)
        add_range(&plan->reversals, axis, fixed(-1), fixed(INT64_MIN), -1);
    struct position start = range_limit(op, INPUT_BEGIN, subscript, stride < 0);
    struct position end = range_limit(op, INPUT_END, subscript, stride < 0);
    int64_t step = stride < 0 ? -stride : stride;
    if (step != 1 || !takes_all(operation_input(op, INPUT_X)->type.dims[axis], start, end))
        add_range(&plan->ranges, axis, start, end, step);
}

static void read_subscripts(struct operation *op, struct subscripts *plan, int64_t count)
{
    uint32_t all = (1U << count) - 1, ellipses = flat_u32(op->options, ELLIPSIS_MASK) & all;
    uint32_t axisless = ellipses | (flat_u32(op->options, NEW_AXIS_MASK) & all);
    int unnamed_axes = operation_rank(op, INPUT_X) - __builtin_popcount(all & ~axisless);
    if (unnamed_axes < 0)
        operation_refuse(op, ERROR_INVALID, "it has more subscripts than the input has axes");
    if (__builtin_popcount(ellipses) > 1)
        operation_refuse(op, ERROR_INVALID, "it has more than one ellipsis");

    int axis = 0;
    for (int64_t i = 0; i < count && !graph_failed(op->graph); i++) {
        if (is_masked(op, ELLIPSIS_MASK, i)) {
            axis += unnamed_axes;
        } else if (is_masked(op, NEW_AXIS_MASK, i)) {
            size_t earlier = plan->n_new_axes++;
            plan->new_axes[earlier] = axis - (int64_t)plan->picks.count + (int64_t)earlier;
        } else {
            add_subscript(op, plan, i, axis++);
        }
    }
}

static void lower_strided_slice(struct operation *op)
{
    struct graph *graph = op->graph;
    int64_t count = operation_list_length(op, INPUT_BEGIN);
    if (flat_u8(op->options, END_IS_OFFSET))
        operation_refuse(op, ERROR_UNSUPPORTED, "the option offset");
    if (count > MAX_SUBSCRIPTS || operation_list_length(op, INPUT_END) != count ||
        operation_list_length(op, INPUT_STRIDES) != count)
        operation_refuse(op, ERROR_INVALID,
                         "begin, end and strides are too long, or differ in length");
    if (graph_failed(graph))
        return;

    struct subscripts plan = {0};
    read_subscripts(op, &plan, count);
    struct value *y = emit_ranges(graph, operation_input(op, INPUT_X), &plan.reversals);
    y = emit_ranges(graph, y, &plan.ranges);
    for (size_t i = plan.picks.count; i-- > 0;)
        y = emit_pick(graph, y, plan.picks.axes[i], plan.picks.starts[i]);
    if (plan.n_new_axes)
        y = emit_unsqueeze(graph, y, (struct ints){plan.n_new_axes, plan.new_axes});
    operation_output_moved(op, 0, y, op->inputs[INPUT_X]);
}

/* A tensor that is being dealt out to the outputs along an axis. */
struct deal {
    size_t input;
    struct value *x;
    int axis;
    struct position size;
};

static bool begin_deal(struct operation *op, struct deal *deal, size_t input, int64_t axis)
{
    enum { N_OUTPUTS };
    int32_t n_outputs = flat_i32(op->options, N_OUTPUTS, 0);
    int rank = operation_rank(op, input);
    if ((size_t)n_outputs != op->n_outputs)
        operation_refuse(op, ERROR_INVALID, "it has %zu outputs, but its options say %d",
                         op->n_outputs, n_outputs);
    if (axis < -rank || axis >= rank)
        operation_refuse(op, ERROR_INVALID, "axis %" PRId64 " is outside rank %d", axis, rank);
    if (graph_failed(op->graph))
        return false;
    struct value *x = operation_input(op, input);
    int from_start = (int)(axis < 0 ? axis + rank : axis);
    *deal = (struct deal){input, x, from_start, axis_size(op->graph, x, from_start)};
    return true;
}

/* Insists on the axis's size. Where that varies, a Reshape checks it for each request. */
static void require_size(struct operation *op, struct deal *deal, struct position size)
{
    struct graph *graph = op->graph;
    if (!size.value && !deal->size.value) {
        if (size.number != deal->size.number)
            operation_refuse(op, ERROR_INVALID,
                             "the parts' sizes add up to %" PRId64 ", but the axis has %" PRId64,
                             size.number, deal->size.number);
        return;
    }
    struct position sizes[MAX_RANK];
    int rank = deal->x->type.rank;
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = axis == deal->axis ? size : axis_size(graph, deal->x, axis);
    deal->x = reshape_to(graph, deal->x, join_positions(graph, sizes, (size_t)rank));
}

static void deal_parts(struct operation *op, struct deal *deal, const struct position *lengths)
{
    struct graph *graph = op->graph;
    struct position *ends = graph_alloc(graph, op->n_outputs + 1, sizeof *ends);
    if (!ends)
        return;
    for (size_t i = 0; i < op->n_outputs; i++)
        ends[i + 1] = combine(graph, BINARY_ADD, ends[i], lengths[i]);
    require_size(op, deal, ends[op->n_outputs]);
    for (size_t i = 0; i < op->n_outputs; i++) {
        struct ranges range = {0};
        add_range(&range, deal->axis, ends[i], ends[i + 1], 1);
        operation_output_moved(op, i, emit_ranges(graph, deal->x, &range), op->inputs[deal->input]);
    }
}

static int64_t split_axis(struct operation *op, size_t input)
{
    if (operation_list_length(op, input) == 1)
        return constant_at(op, input, 0);
    operation_refuse(op, ERROR_INVALID, "it takes exactly one axis");
    return 0;
}

static void lower_split(struct operation *op)
{
    enum { AXIS, X };
    struct deal deal;
    int64_t count = (int64_t)op->n_outputs;
    struct position *lengths = graph_alloc(op->graph, op->n_outputs, sizeof *lengths);
    if (!begin_deal(op, &deal, X, split_axis(op, AXIS)))
        return;
    if (!deal.size.value && deal.size.number % count)
        operation_refuse(op, ERROR_INVALID, "size %" PRId64 " is not divisible by %" PRId64,
                         deal.size.number, count);
    lengths[0] = combine(op->graph, BINARY_DIV, deal.size, fixed(count));
    for (int64_t i = 1; i < count; i++)
        lengths[i] = lengths[0];
    deal_parts(op, &deal, lengths);
}

/* A length of -1 stands for the rest. Any fault leaves the parts' sum wrong. */
static void lower_split_v(struct operation *op)
{
    enum { X, LENGTHS, AXIS };
    struct graph *graph = op->graph;
    struct deal deal;
    struct position *lengths = graph_alloc(graph, op->n_outputs, sizeof *lengths);
    if (operation_list_length(op, LENGTHS) != (int64_t)op->n_outputs)
        operation_refuse(op, ERROR_INVALID, "the parts' sizes are not one for each output");
    if (!begin_deal(op, &deal, X, split_axis(op, AXIS)))
        return;
    struct position rest = deal.size;
    for (size_t i = 0; i < op->n_outputs; i++) {
        lengths[i] =
            combine(graph, BINARY_MIN, position_at(op, LENGTHS, (int64_t)i), fixed(MAX_ELEMENTS));
        rest = combine(graph, BINARY_SUB, rest, combine(graph, BINARY_MAX, lengths[i], fixed(0)));
    }
    rest = combine(graph, BINARY_MAX, rest, fixed(0));
    for (size_t i = 0; i < op->n_outputs; i++) {
        if (!lengths[i].value && lengths[i].number < -1)
            operation_refuse(op, ERROR_INVALID, "the parts' sizes do not add up to the axis");
        if (!lengths[i].value) {
            lengths[i] = lengths[i].number < 0 ? rest : lengths[i];
            continue;
        }
        struct value *given = lengths[i].value;
        struct value *open = emit_binary(graph, BINARY_LESS, given, emit_ints(graph, INTS(0)));
        lengths[i].value =
            graph_emit(graph, &op_where, NULL, open, position_value(graph, rest), given);
    }
    deal_parts(op, &deal, lengths);
}

static void lower_unpack(struct operation *op)
{
    enum { AXIS = 1 };
    struct deal deal;
    if (!begin_deal(op, &deal, INPUT_X, flat_i32(op->options, AXIS, 0)))
        return;
    if (!deal.size.value && (size_t)deal.size.number != op->n_outputs)
        operation_refuse(op, ERROR_INVALID, "it has %zu outputs for an axis of size %" PRId64,
                         op->n_outputs, deal.size.number);
    require_size(op, &deal, fixed((int64_t)op->n_outputs));
    for (size_t i = 0; i < op->n_outputs; i++)
        operation_output_moved(op, i, emit_pick(op->graph, deal.x, deal.axis, fixed((int64_t)i)),
                               op->inputs[INPUT_X]);
}

const struct lowering slice_lowerings[] = {
    {"SLICE", lower_slice, 3, 3, .options = OPTIONS_NONE, .complexes = COMPLEX_MOVED},
    {"SPLIT", lower_split, 2, 2, .options = OPTIONS_SPLIT, .many_outputs = true},
    {"SPLIT_V", lower_split_v, 3, 3, .options = OPTIONS_SPLIT_V, .many_outputs = true},
    {"STRIDED_SLICE", lower_strided_slice, 4, 4, .options = OPTIONS_STRIDED_SLICE,
     .complexes = COMPLEX_MOVED},
    {"UNPACK", lower_unpack, 1, 1, .options = OPTIONS_UNPACK, .many_outputs = true},
    {0},
};
