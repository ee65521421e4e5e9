/* Non-maximum suppression, alone and as the tail of an SSD detector. Their outputs have fixed
 * sizes, with zeros after the last result. */
#include <math.h>

#include "engine/import/indexing.h"
#include "engine/import/tflite/quantized.h"

enum { CHOSEN, COUNTS, CHOSEN_SCORES }; /* Suppress's outputs */

/* Appends zeros along an axis, up to `size`, an i64[1]. */
static struct value *pad_to(struct graph *graph, struct value *x, int64_t axis, struct value *size)
{
    struct value *missing = emit_binary(graph, BINARY_SUB, size, indexing_size(graph, x, axis));
    struct value *pads = graph_emit(graph, &op_concat, NULL, emit_ints(graph, INTS(0)), missing);
    return graph_emit(graph, &op_pad, NULL, x, pads, NULL, emit_ints(graph, INTS(axis)));
}

static void lower_non_max_suppression(struct operation *op)
{
    struct graph *graph = op->graph;
    bool gives_scores = op->n_inputs > SUPPRESS_SIGMA;
    struct value *inputs[SUPPRESS_SIGMA + 1];
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = operation_input(op, i);
    inputs[SUPPRESS_BOXES] = emit_unsqueeze(graph, inputs[SUPPRESS_BOXES], INTS(0));
    inputs[SUPPRESS_SCORES] = emit_unsqueeze(graph, inputs[SUPPRESS_SCORES], INTS(0, 1));
    struct value *limit = emit_cast(graph, operation_list(op, SUPPRESS_LIMIT), DTYPE_I64);
    struct suppress_attrs attrs = {.inclusive = true};
    struct node *found = graph_add_node(graph, &op_suppress, &attrs, inputs, COUNT_OF(inputs), 3);
    if (!found || !operation_has_outputs(op, gives_scores ? 3 : 2))
        return;

    struct value *results[3];
    for (size_t i = 0; i < COUNT_OF(results); i++)
        results[i] = emit_squeeze(graph, found->outputs[i], INTS(0, 1));
    operation_output(op, 0, pad_to(graph, emit_cast(graph, results[CHOSEN], DTYPE_I32), 0, limit));
    if (gives_scores)
        operation_output(op, 1, pad_to(graph, results[CHOSEN_SCORES], 0, limit));
    operation_output(op, op->n_outputs - 1, emit_cast(graph, results[COUNTS], DTYPE_I32));
}

/* TFLite_Detection_PostProcess takes offsets[B,N,4 or more] from anchors[N,4], and scores[B,N,C],
 * whose first class may be the background. */
enum { OFFSETS, SCORES, ANCHORS };

struct detector {
    int64_t n_boxes, n_classes, first_class;
    int64_t max_detections, classes_per_detection, detections_per_class;
    bool is_per_class;
    float min_score, max_overlap;
    float scales[4]; /* y, x, height, width */
};

/* Up to K boxes for each image, with P classes for each box. */
struct detections {
    struct value *boxes;            /* indices [B,K] */
    struct value *classes, *scores; /* [B,K,P] */
    struct value *count;            /* [B,1] */
};

/* `otherwise` is NaN for an option that is required. */
static double number_option(struct operation *op, const char *key, double otherwise)
{
    struct flex_value value = operation_custom_option(op, key);
    if (value.kind == FLEX_INTEGER || value.kind == FLEX_FLOAT)
        return value.kind == FLEX_FLOAT ? value.real : (double)value.integer;
    if (value.kind != FLEX_ABSENT || isnan(otherwise))
        operation_refuse(op, ERROR_INVALID, "the option %s must be a number", key);
    return otherwise;
}

static int64_t count_option(struct operation *op, const char *key, double otherwise)
{
    double number = number_option(op, key, otherwise);
    if (number >= 1 && number <= INT32_MAX)
        return (int64_t)number;
    operation_refuse(op, ERROR_INVALID, "the option %s must be a positive count", key);
    return 1;
}

static bool read_detector(struct operation *op, struct detector *detector)
{
    static const char *const scale_keys[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    detector->n_classes = count_option(op, "num_classes", NAN);
    detector->max_detections = count_option(op, "max_detections", NAN);
    detector->classes_per_detection = count_option(op, "max_classes_per_detection", NAN);
    detector->is_per_class = number_option(op, "use_regular_nms", 0) != 0;
    if (detector->is_per_class)
        detector->detections_per_class = count_option(op, "detections_per_class", 100);
    detector->min_score = (float)number_option(op, "nms_score_threshold", NAN);
    detector->max_overlap = (float)number_option(op, "nms_iou_threshold", NAN);
    for (size_t i = 0; i < COUNT_OF(scale_keys); i++)
        detector->scales[i] = (float)number_option(op, scale_keys[i], NAN);

    const struct type *scores = &operation_input(op, SCORES)->type;
    if (scores->rank != 3 || operation_rank(op, OFFSETS) != 3 || operation_rank(op, ANCHORS) != 2)
        operation_refuse(op, ERROR_INVALID, "its inputs must have ranks 3, 3 and 2");
    else if (!dim_is_const(type_span(scores, 1, 3)))
        operation_refuse(op, ERROR_UNSUPPORTED, "a number of boxes or classes that varies");
    detector->n_boxes = scores->dims[1].size;
    detector->first_class = scores->dims[2].size - detector->n_classes;
    if (detector->first_class != 0 && detector->first_class != 1)
        operation_refuse(op, ERROR_INVALID, "num_classes does not fit the scores, %s",
                         type_text(scores).text);
    return !graph_failed(op->graph);
}

static struct value *take_columns(struct graph *graph, struct value *x, int64_t begin, int64_t end)
{
    struct value *start = size_fixed(graph, begin);
    return slice_between(graph, x, -1, start, size_fixed(graph, end));
}

/* Half of the offsets, the centre's or the sizes', divided by their scales. */
static struct value *unscaled_pair(struct graph *graph, const struct detector *detector,
                                   struct value *offsets, int64_t first)
{
    struct value *scales =
        graph_constant(graph, DTYPE_F32, &(struct shape){1, {2}}, &detector->scales[first]);
    return emit_binary(graph, BINARY_DIV, take_columns(graph, offsets, first, first + 2), scales);
}

static struct value *decode_boxes(struct operation *op, const struct detector *detector)
{
    struct graph *graph = op->graph;
    struct value *offsets = operation_real_input(op, OFFSETS);
    struct value *anchors = operation_real_input(op, ANCHORS);
    struct value *sizes = take_columns(graph, anchors, 2, 4);
    struct value *shift =
        emit_binary(graph, BINARY_MUL, unscaled_pair(graph, detector, offsets, 0), sizes);
    struct value *centre =
        emit_binary(graph, BINARY_ADD, shift, take_columns(graph, anchors, 0, 2));
    struct value *growth = emit_unary(graph, UNARY_EXP, unscaled_pair(graph, detector, offsets, 2));
    struct value *half = emit_scaled(graph, sizes, 0.5F);
    half = emit_binary(graph, BINARY_MUL, growth, half);
    struct value *low = emit_binary(graph, BINARY_SUB, centre, half);
    struct value *high = emit_binary(graph, BINARY_ADD, centre, half);
    return graph_emit(graph, &op_concat, &(struct axis_attrs){2}, low, high);
}

static struct node *suppress(struct graph *graph, const struct detector *detector,
                             struct value *boxes, struct value *scores, int64_t limit)
{
    /* Here a score may equal the threshold. */
    struct value *inputs[] = {boxes, emit_transpose(graph, scores, INTS(0, 2, 1)),
                              emit_i64(graph, limit),
                              graph_scalar_f32(graph, detector->max_overlap),
                              graph_scalar_f32(graph, nextafterf(detector->min_score, -INFINITY))};
    return graph_add_node(graph, &op_suppress, NULL, inputs, COUNT_OF(inputs), 3);
}

static struct node *top_k(struct graph *graph, struct value *x, int64_t k)
{
    struct value *inputs[] = {x, emit_i64(graph, k)};
    return graph_add_node(graph, &op_topk, &(struct topk_attrs){.axis = -1}, inputs, 2, 2);
}

/* x[b, indices[b, k]] */
static struct value *pick_per_image(struct graph *graph, struct value *x, struct value *indices)
{
    struct addressing attrs = {.tuples = true, .axis = 1, .batch_axes = 1};
    return graph_emit(graph, &op_pick, &attrs, x, emit_unsqueeze(graph, indices, INTS(2)));
}

/* Joins axes 1 and 2, whose sizes are constant, and keeps a fourth. */
static struct value *join_inner_axes(struct graph *graph, struct value *x)
{
    if (!x)
        return NULL;
    int64_t sizes[] = {0, type_span(&x->type, 1, 3).size, x->type.dims[3].size};
    return reshape_keeping(graph, x, (struct ints){(size_t)x->type.rank - 1, sizes});
}

/* The fast way: boxes compete by their best class's score. */
static struct detections detect_by_best_class(struct graph *graph, const struct detector *detector,
                                              struct value *boxes, struct value *scores)
{
    struct value *best = graph_emit(graph, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_MAX},
                                    scores, emit_ints(graph, INTS(2)));
    struct node *found = suppress(graph, detector, boxes, best, detector->max_detections);
    if (!found)
        return (struct detections){0};
    struct value *chosen = emit_squeeze(graph, found->outputs[CHOSEN], INTS(1));
    struct node *top = top_k(graph, pick_per_image(graph, scores, chosen),
                             MIN(detector->classes_per_detection, detector->n_classes));
    if (!top)
        return (struct detections){0};
    return (struct detections){chosen, top->outputs[1], top->outputs[0], found->outputs[COUNTS]};
}

/* The regular way: boxes compete within each class, and then the winners of all classes. */
static struct detections detect_per_class(struct graph *graph, const struct detector *detector,
                                          struct value *boxes, struct value *scores)
{
    int64_t room = MIN(detector->detections_per_class, detector->max_detections);
    room = MIN(room, detector->n_boxes);
    struct node *found = suppress(graph, detector, boxes, scores, room);
    if (!found)
        return (struct detections){0};
    struct value *counts = found->outputs[COUNTS], *per_class = emit_i64(graph, room);
    struct value *is_used = emit_binary(graph, BINARY_LESS, indexing_count_up(graph, per_class, 0),
                                        emit_unsqueeze(graph, counts, INTS(2)));
    struct value *all = graph_emit(graph, &op_where, NULL, is_used, found->outputs[CHOSEN_SCORES],
                                   graph_scalar_f32(graph, -INFINITY));
    int64_t k = MIN(detector->max_detections, room * detector->n_classes);
    struct node *top = top_k(graph, join_inner_axes(graph, all), k);
    if (!top)
        return (struct detections){0};

    struct value *places = top->outputs[1];
    struct value *total = graph_emit(graph, &op_reduce, &(struct reduce_attrs){.kind = REDUCE_SUM},
                                     counts, emit_ints(graph, INTS(1)));
    return (struct detections){
        pick_per_image(graph, join_inner_axes(graph, found->outputs[CHOSEN]), places),
        emit_unsqueeze(graph, emit_binary(graph, BINARY_DIV, places, per_class), INTS(2)),
        emit_unsqueeze(graph, top->outputs[0], INTS(2)),
        emit_binary(graph, BINARY_MIN, total, emit_i64(graph, k)),
    };
}

/* Turns x[B,K,P,...] into an output's list, with zeros where there is no detection. */
static struct value *list_detections(struct graph *graph, const struct detector *detector,
                                     struct value *is_used, struct value *x)
{
    int64_t per_box = detector->classes_per_detection;
    x = graph_emit(graph, &op_where, NULL, is_used, x, graph_scalar_f32(graph, 0));
    if (!detector->is_per_class)
        x = pad_to(graph, x, 2, emit_ints(graph, INTS(per_box)));
    return pad_to(graph, join_inner_axes(graph, x), 1,
                  emit_ints(graph, INTS(detector->max_detections * per_box)));
}

static void lower_detection_post_process(struct operation *op)
{
    struct graph *graph = op->graph;
    struct detector detector = {0};
    if (!operation_has_outputs(op, 4) || !read_detector(op, &detector))
        return;
    struct value *boxes = decode_boxes(op, &detector);
    struct value *scores =
        take_columns(graph, operation_real_input(op, SCORES), detector.first_class, INT64_MAX);
    struct detections found = detector.is_per_class
                                  ? detect_per_class(graph, &detector, boxes, scores)
                                  : detect_by_best_class(graph, &detector, boxes, scores);
    if (graph_failed(graph) || !found.scores)
        return;

    const struct dim *sizes = found.scores->type.dims;
    struct value *ranks = indexing_count_up(graph, emit_i64(graph, sizes[1].size), 1);
    struct value *is_used =
        emit_binary(graph, BINARY_LESS, ranks, emit_unsqueeze(graph, found.count, INTS(2)));
    boxes = emit_unsqueeze(graph, pick_per_image(graph, boxes, found.boxes), INTS(2));
    boxes = graph_emit(graph, &op_expand, NULL, boxes, emit_ints(graph, INTS(sizes[2].size, 4)));
    struct value *classes = emit_cast(graph, found.classes, DTYPE_F32);
    operation_output(
        op, 0, list_detections(graph, &detector, emit_unsqueeze(graph, is_used, INTS(3)), boxes));
    operation_output(op, 1, list_detections(graph, &detector, is_used, classes));
    operation_output(op, 2, list_detections(graph, &detector, is_used, found.scores));
    operation_output(op, 3, emit_cast(graph, emit_squeeze(graph, found.count, INTS(1)), DTYPE_F32));
}

const struct lowering detection_lowerings[] = {
    {"NON_MAX_SUPPRESSION_V4", lower_non_max_suppression, 5, 5, .options = OPTIONS_NONE,
     .many_outputs = true},
    {"NON_MAX_SUPPRESSION_V5", lower_non_max_suppression, 6, 6, .options = OPTIONS_NONE,
     .many_outputs = true},
    {"custom operator TFLite_Detection_PostProcess", lower_detection_post_process, 3, 3,
     .options = OPTIONS_NONE, .many_outputs = true},
    {0},
};
