#include "daemon/vision/head.h"

#include <stdio.h>
#include <string.h>

#include "daemon/util/port_map.h"

enum { END_TO_END_ROWS = 300, END_TO_END_COLUMNS = 6, IMAGENET_CLASSES = 1000 };

struct choice {
    struct head *head;
    const struct port *outputs;
    size_t n_outputs, n_labels;
    const struct wishes *wishes;
    const struct image_recipe *recipe;
    struct error *err;
};

static bool is_readable(const struct port *port)
{
    return dtype_is_float(port->dtype) || port->meaning.quantum > 0;
}

static void take_output(const struct choice *choice, size_t role, const struct port *port)
{
    choice->head->outputs[role] = (size_t)(port - choice->outputs);
    choice->head->meanings[role] = port->meaning;
}

/* Classifiers. */

/* 0 unless the output is one list of numbers, in any shape. */
static size_t count_classes(const struct port *port)
{
    const struct shape *shape = &port->shape;
    if (!is_readable(port) || !shape_is_valid(shape) || (shape->rank > 1 && shape->dims[0] != 1))
        return 0;
    int n_long_axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        n_long_axes += shape->dims[axis] != 1;
    return n_long_axes <= 1 ? shape_count(shape) : 0;
}

static bool choose_classifier(const struct choice *choice, const struct port *port)
{
    struct head *head = choice->head;
    take_output(choice, 0, port);
    head->n_classes = count_classes(port);
    head->activation = choice->wishes->activation;
    enum ending ending = port->meaning.ending;
    if (dtype_is_byte_integer(port->dtype) &&
        meaning_spans_unit(&port->meaning, port->dtype == DTYPE_I8))
        ending = ENDING_PROBABILITIES;
    if (head->activation == ACTIVATION_AUTO && ending == ENDING_UNKNOWN)
        return error_set(choice->err, ERROR_INVALID,
                         "the graph does not tell whether output '%s' holds probabilities; give "
                         "\"image\" an \"activation\" of \"softmax\", \"sigmoid\" or \"none\" in "
                         "inferd.json",
                         port->name);
    /* The softmax of logarithms of probabilities is those probabilities. */
    if (head->activation == ACTIVATION_AUTO)
        head->activation = ending == ENDING_PROBABILITIES ? ACTIVATION_NONE
                           : head->n_classes == 1 || choice->wishes->is_multi_label
                               ? ACTIVATION_SIGMOID
                               : ACTIVATION_SOFTMAX;
    head->task = TASK_CLASSIFY;
    return true;
}

/* SSD. */

static bool find_ssd(const struct choice *choice)
{
    /* As TensorFlow 1 and TensorFlow 2 export them. */
    static const size_t orders[][SSD_OUTPUTS] = {{0, 1, 2, 3}, {1, 3, 0, 2}};
    static const int ranks[SSD_OUTPUTS] = {3, 2, 2, 1};
    for (size_t i = 0; choice->n_outputs == SSD_OUTPUTS && i < COUNT_OF(orders); i++) {
        const struct shape *boxes = &choice->outputs[orders[i][SSD_BOXES]].shape;
        bool fits = boxes->rank == 3 && (boxes->dims[2] == BOX_NUMBERS || boxes->dims[2] < 0);
        for (size_t role = 0; role < SSD_OUTPUTS; role++)
            fits &= choice->outputs[orders[i][role]].shape.rank == ranks[role];
        if (!fits)
            continue;
        for (size_t role = 0; role < SSD_OUTPUTS; role++)
            take_output(choice, role, &choice->outputs[orders[i][role]]);
        choice->head->task = TASK_DETECT;
        choice->head->boxes = BOXES_SSD;
        return true;
    }
    return false;
}

/* YOLO. */

/* Whether that is the number of cells in grids of consecutive strides, between 4 and 64. */
static bool is_cell_count(const struct image_recipe *recipe, int64_t count)
{
    enum { FINEST = 4, COARSEST = 64 };
    for (size_t first = FINEST; first < COARSEST; first *= 2) {
        size_t cells = 0;
        for (size_t stride = first; stride <= COARSEST; stride *= 2) {
            cells += ceil_div(recipe->width, stride) * ceil_div(recipe->height, stride);
            if (stride > first && (int64_t)cells == count)
                return true;
        }
    }
    return false;
}

static bool is_anchor_count(const struct image_recipe *recipe, int64_t count)
{
    enum { ANCHORS_PER_CELL = 3 };
    return count % ANCHORS_PER_CELL == 0 && is_cell_count(recipe, count / ANCHORS_PER_CELL);
}

/* With a row for each cell it may be a turned YOLOv8, a YOLOv6, or a YOLOX that is yet to be
 * decoded. Only the first has no column for objectness, which a count of labels can show. */
static enum box_format recognise_yolo(const struct choice *choice, const struct shape *shape)
{
    int64_t rows = shape->dims[1], columns = shape->dims[2];
    if (rows == END_TO_END_ROWS && columns == END_TO_END_COLUMNS)
        return BOXES_YOLOV10; /* though the grids of some sizes, such as 640x384, add up to that */
    if (rows > BOX_NUMBERS && is_cell_count(choice->recipe, columns))
        return BOXES_YOLOV8;
    if (columns > BOX_NUMBERS + 1 && is_anchor_count(choice->recipe, rows))
        return BOXES_YOLOV5;
    if (is_cell_count(choice->recipe, rows))
        return choice->n_labels && (int64_t)choice->n_labels == columns - BOX_NUMBERS ? BOXES_YOLOV8
                                                                                      : BOXES_AUTO;
    return columns == END_TO_END_COLUMNS ? BOXES_YOLOV10 : BOXES_AUTO;
}

static bool find_yolo(const struct choice *choice, const struct port *port)
{
    struct head *head = choice->head;
    const struct shape *shape = &port->shape;
    if (!is_readable(port) || shape->rank != 3)
        return false;
    enum box_format boxes = choice->wishes->boxes;
    if (boxes == BOXES_AUTO)
        boxes = recognise_yolo(choice, shape);
    if (boxes == BOXES_AUTO)
        return false;
    if (boxes == BOXES_YOLOV10) {
        if (shape->dims[2] != END_TO_END_COLUMNS)
            return false;
    } else {
        bool rows_are_cells = is_cell_count(choice->recipe, shape->dims[1]) ||
                              is_anchor_count(choice->recipe, shape->dims[1]);
        head->is_transposed =
            is_cell_count(choice->recipe, shape->dims[2]) ||
            (!rows_are_cells && shape->dims[1] > 0 && shape->dims[1] < shape->dims[2]);
        int64_t n_classes =
            shape->dims[head->is_transposed ? 1 : 2] - BOX_NUMBERS - (boxes == BOXES_YOLOV5);
        if (n_classes < 1)
            return false;
        head->n_classes = (size_t)n_classes;
    }
    take_output(choice, 0, port);
    head->task = TASK_DETECT;
    head->boxes = boxes;
    return true;
}

/* Which output. */

static bool refuse_outputs(const struct choice *choice, const char *verdict)
{
    char list[600] = "";
    for (size_t i = 0, at = 0; i < choice->n_outputs && at < sizeof list; i++)
        at += (size_t)snprintf(list + at, sizeof list - at, "%s'%s' %s %s", i ? ", " : "",
                               choice->outputs[i].name, dtype_wire_name(choice->outputs[i].dtype),
                               shape_text(&choice->outputs[i].shape).text);
    return error_set(choice->err, ERROR_INVALID, "its outputs (%s) %s", list, verdict);
}

/* Old exports of YOLO also give their raw grids, and some classifiers their features. */
static const struct port *find_main(const struct choice *choice)
{
    enum { GRID_RANK = 5 };
    const struct port *found = NULL, *labelled = NULL;
    size_t n_found = 0, n_labelled = 0;
    for (const struct port *port = choice->outputs; port < choice->outputs + choice->n_outputs;
         port++) {
        if (port->shape.rank != GRID_RANK || choice->n_outputs == 1) {
            found = port;
            n_found++;
        }
        if (choice->n_labels && count_classes(port) == choice->n_labels) {
            labelled = port;
            n_labelled++;
        }
    }
    return n_found == 1 ? found : n_labelled == 1 ? labelled : NULL;
}

bool head_choose(struct head *head, const struct port *outputs, size_t n_outputs,
                 const struct image_recipe *recipe, const struct wishes *wishes, size_t n_labels,
                 struct error *err)
{
    const struct choice choice = {head, outputs, n_outputs, n_labels, wishes, recipe, err};
    *head = (struct head){.max_overlap = wishes->max_overlap};
    SCOPED(port_map) named = {0};
    if (wishes->output && !port_map_init(&named, outputs, n_outputs, err))
        return false;
    const struct port *port =
        wishes->output ? port_map_get(&named, wishes->output) : find_main(&choice);
    if (wishes->output && !port)
        return refuse_outputs(&choice, "lack the one that \"output\" names");
    if (wishes->boxes != BOXES_AUTO)
        return (wishes->boxes == BOXES_SSD ? find_ssd(&choice)
                                           : port && find_yolo(&choice, port)) ||
               refuse_outputs(&choice, "do not have the layout that \"boxes\" names");
    if (!wishes->output && find_ssd(&choice))
        return true;
    if (port && count_classes(port))
        return choose_classifier(&choice, port);
    return (port && find_yolo(&choice, port)) ||
           refuse_outputs(&choice, "are not clearly one list of classes, or SSD's or YOLO's boxes; "
                                   "in inferd.json, \"image\" may name an \"output\", and the "
                                   "layout of its \"boxes\"");
}

/* Labels. */

static bool is_background(const char *label)
{
    static const char *const names[] = {"background", "__background__", "_background_", "???",
                                        "unlabeled"};
    if (label[0] == '0') /* the lines are numbered */
        label += 1 + strspn(label + 1, " \t:");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(label, names[i]) == 0)
            return true;
    return false;
}

static bool prepend_background(struct labels *labels, struct region *memory, struct error *err)
{
    const char **names = labels_new_names(labels->count + 1, memory);
    if (!names)
        return error_no_memory(err);
    names[0] = "background";
    memcpy(names + 1, labels->names, labels->count * sizeof *names);
    *labels = (struct labels){names, labels->count + 1};
    return true;
}

bool head_take_labels(struct head *head, const struct port *outputs, struct labels labels,
                      struct region *memory, struct error *err)
{
    size_t n_classes = head->n_classes;
    if (labels.count != n_classes && !labels_follow_numbers(&labels, n_classes, memory, err))
        return false;
    if (labels.count == 0)
        return true;
    bool has_background = is_background(labels.names[0]);
    /* TensorFlow's detection API counts from 1, where TFLite's post-processing counts from 0. */
    static const char api_name[] = "detection_classes";
    bool counts_background =
        head->boxes == BOXES_SSD
            ? strncmp(outputs[head->outputs[SSD_CLASSES]].name, api_name, strlen(api_name)) == 0
            : n_classes == IMAGENET_CLASSES + 1 && labels.count == IMAGENET_CLASSES;
    head->is_binary = head->task == TASK_CLASSIFY && n_classes == 1 && labels.count == 2;
    if (counts_background) {
        if (!has_background && !prepend_background(&labels, memory, err))
            return false;
    } else if (has_background && !head->is_binary &&
               (head->boxes == BOXES_SSD || (n_classes && labels.count == n_classes + 1))) {
        labels = (struct labels){labels.names + 1, labels.count - 1};
    }
    if (n_classes && labels.count != n_classes && !head->is_binary)
        return error_set(err, ERROR_INVALID, "%zu labels do not fit the %zu classes of output '%s'",
                         labels.count, n_classes, outputs[head->outputs[0]].name);
    head->labels = labels;
    return true;
}
