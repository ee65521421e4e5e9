#include "daemon/vision/detect.h"

#include <math.h>

#include "daemon/vision/numbers.h"

enum { MAX_CLASS = 1 << 24 };
/* No box that is given in shares of the image reaches this far, and any that matters in pixels
 * does. */
static const float MOST_SHARE = 4;

/* A YOLO output as a table, with a row for each candidate. */
struct table {
    struct numbers numbers;
    size_t n_rows, n_columns, row_step, column_step;
};

static struct table table_of(const struct reading *reading)
{
    const struct tensor *output = &reading->outputs[0];
    struct table table = {.numbers = numbers_of(output, &reading->head->meanings[0])};
    if (output->shape.rank != 3 || output->shape.dims[0] != 1)
        return table;
    bool is_transposed = reading->head->is_transposed;
    table.n_rows = (size_t)output->shape.dims[is_transposed ? 2 : 1];
    table.n_columns = (size_t)output->shape.dims[is_transposed ? 1 : 2];
    table.row_step = is_transposed ? 1 : table.n_columns;
    table.column_step = is_transposed ? table.n_rows : 1;
    return table;
}

static ALWAYS_INLINE float cell(const struct table *table, size_t row, size_t column)
{
    return numbers_at(&table->numbers, row * table->row_step + column * table->column_step);
}

size_t detect_room(const struct reading *reading)
{
    return reading->head->boxes == BOXES_SSD ? shape_count(&reading->outputs[SSD_SCORES].shape)
                                             : table_of(reading).n_rows;
}

static bool refuse(const char *what, float number, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "the output has %g where %s belongs, so its layout is not the expected one; "
                     "check the \"boxes\" and \"range\" of \"image\" in inferd.json",
                     (double)number, what);
}

static bool take_result(struct finding *item, float class, float score, struct error *err)
{
    if (!(class > -0.5F && class < MAX_CLASS) || fabsf(class - rintf(class)) > 0.01F)
        return refuse("a class's number", class, err);
    *item = (struct finding){.index = (size_t)lrintf(class), .score = score};
    return is_probability(score) || refuse("a score from 0 to 1", score, err);
}

static struct box scale_box(struct box box, const struct image_recipe *recipe)
{
    float width = (float)recipe->width, height = (float)recipe->height;
    return (struct box){box.left * width, box.top * height, box.right * width, box.bottom * height};
}

static bool gather_ssd(const struct reading *reading, float threshold, struct findings *findings,
                       struct error *err)
{
    struct numbers parts[SSD_OUTPUTS];
    size_t sizes[SSD_OUTPUTS];
    for (size_t role = 0; role < SSD_OUTPUTS; role++) {
        parts[role] = numbers_of(&reading->outputs[role], &reading->head->meanings[role]);
        sizes[role] = shape_count(&reading->outputs[role].shape);
    }
    size_t room = sizes[SSD_SCORES];
    if (sizes[SSD_COUNT] != 1 || sizes[SSD_CLASSES] != room ||
        sizes[SSD_BOXES] != BOX_NUMBERS * room)
        return error_set(err, ERROR_INVALID, "the outputs' sizes are not those of an SSD's");
    float count = numbers_at(&parts[SSD_COUNT], 0);
    if (!(count >= 0 && count <= (float)room))
        return refuse("the count of boxes", count, err);

    const struct numbers *boxes = &parts[SSD_BOXES];
    for (size_t i = 0; i < MIN((size_t)lrintf(count), room); i++) {
        struct finding *item = &findings->items[findings->count];
        if (!take_result(item, numbers_at(&parts[SSD_CLASSES], i),
                         numbers_at(&parts[SSD_SCORES], i), err))
            return false;
        if (item->score < threshold)
            continue;
        size_t at = BOX_NUMBERS * i;
        struct box box = {.top = numbers_at(boxes, at),
                          .left = numbers_at(boxes, at + 1),
                          .bottom = numbers_at(boxes, at + 2),
                          .right = numbers_at(boxes, at + 3)};
        float middle = MAX(box.left + box.right, box.top + box.bottom) / 2;
        if (middle > MOST_SHARE)
            return refuse("a share of the image's size", middle, err);
        item->box = scale_box(box, reading->recipe);
        findings->count++;
    }
    return true;
}

static ALWAYS_INLINE void compete(struct finding *best, size_t class, float score, float *least)
{
    *least = MIN(*least, score);
    if (score > best->score) {
        best->score = score;
        best->index = class;
    }
}

/* Gives each candidate its best class, reading the output in the order in which it lies. */
static bool score_candidates(const struct reading *reading, const struct table *table,
                             float threshold, struct finding *items, struct error *err)
{
    bool has_objectness = reading->head->boxes == BOXES_YOLOV5;
    size_t first = BOX_NUMBERS + has_objectness, n_classes = table->n_columns - first;
    float least = 0;
    for (size_t row = 0; row < table->n_rows; row++)
        items[row] = (struct finding){0};
    for (size_t class = 0; table->row_step == 1 && class < n_classes; class ++)
        for (size_t row = 0; row < table->n_rows; row++)
            compete(&items[row], class, cell(table, row, first + class), &least);
    for (size_t row = 0; row < table->n_rows; row++) {
        float objectness = has_objectness ? cell(table, row, BOX_NUMBERS) : 1;
        for (size_t class = 0; table->row_step > 1 && objectness >= threshold && class < n_classes;
             class ++)
            compete(&items[row], class, cell(table, row, first + class), &least);
        if (!is_probability(objectness))
            return refuse("a score from 0 to 1", objectness, err);
        if (!is_probability(items[row].score))
            return refuse("a score from 0 to 1", items[row].score, err);
        items[row].score *= objectness;
    }
    return is_probability(least) || refuse("a score from 0 to 1", least, err);
}

static bool score_results(const struct table *table, struct finding *items, struct error *err)
{
    for (size_t row = 0; row < table->n_rows; row++)
        if (!take_result(&items[row], cell(table, row, BOX_NUMBERS + 1),
                         cell(table, row, BOX_NUMBERS), err))
            return false;
    return true;
}

/* TFLite exports give shares of the tensor's size, and ONNX ones its pixels. */
static bool is_in_shares(const struct table *table)
{
    for (size_t row = 0; row < table->n_rows; row++)
        if (cell(table, row, 0) > MOST_SHARE || cell(table, row, 1) > MOST_SHARE ||
            cell(table, row, 2) > 2 * MOST_SHARE)
            return false;
    return true;
}

static bool gather_yolo(const struct reading *reading, float threshold, struct findings *findings,
                        struct error *err)
{
    const struct head *head = reading->head;
    const struct table table = table_of(reading);
    bool is_final = head->boxes == BOXES_YOLOV10;
    size_t n_scores = is_final ? 2 : head->n_classes + (head->boxes == BOXES_YOLOV5);
    if (table.n_columns != BOX_NUMBERS + n_scores)
        return error_set(err, ERROR_INVALID, "the output's shape, %s, is not that of YOLO's",
                         shape_text(&reading->outputs[0].shape).text);
    if (is_final ? !score_results(&table, findings->items, err)
                 : !score_candidates(reading, &table, threshold, findings->items, err))
        return false;

    bool needs_scaling = is_in_shares(&table);
    for (size_t row = 0; row < table.n_rows; row++) {
        struct finding item = findings->items[row];
        if (item.score < threshold)
            continue;
        float x = cell(&table, row, 0), y = cell(&table, row, 1);
        float width = cell(&table, row, 2), height = cell(&table, row, 3);
        item.box = is_final
                       ? (struct box){x, y, width, height}
                       : (struct box){x - width / 2, y - height / 2, x + width / 2, y + height / 2};
        if (needs_scaling)
            item.box = scale_box(item.box, reading->recipe);
        findings->items[findings->count++] = item;
    }
    return true;
}

bool detect_gather(const struct reading *reading, float threshold, struct findings *findings,
                   struct error *err)
{
    return reading->head->boxes == BOXES_SSD ? gather_ssd(reading, threshold, findings, err)
                                             : gather_yolo(reading, threshold, findings, err);
}

static float area(struct box box)
{
    return box.right > box.left && box.bottom > box.top
               ? (box.right - box.left) * (box.bottom - box.top)
               : 0;
}

static bool overlaps(const struct finding *a, const struct finding *b, float max_overlap)
{
    if (a->index != b->index)
        return false;
    float shared =
        area((struct box){MAX(a->box.left, b->box.left), MAX(a->box.top, b->box.top),
                          MIN(a->box.right, b->box.right), MIN(a->box.bottom, b->box.bottom)});
    return shared > max_overlap * (area(a->box) + area(b->box) - shared);
}

static struct box map_back(struct box box, const struct image_placement *placement)
{
    double left = box.left, top = box.top, right = box.right, bottom = box.bottom;
    image_map_back(placement, &left, &top);
    image_map_back(placement, &right, &bottom);
    return (struct box){(float)left, (float)top, (float)right, (float)bottom};
}

void detect_select(const struct reading *reading, size_t top, struct findings *findings)
{
    const struct head *head = reading->head;
    bool suppresses = head->boxes == BOXES_YOLOV5 || head->boxes == BOXES_YOLOV8;
    struct finding *items = findings->items;
    size_t n_kept = 0;
    for (size_t i = 0; i < findings->count && n_kept < top; i++) {
        bool is_kept =
            area(items[i].box) > 0 && area(map_back(items[i].box, &reading->placement)) > 0;
        for (size_t j = 0; suppresses && is_kept && j < n_kept; j++)
            is_kept = !overlaps(&items[j], &items[i], head->max_overlap);
        if (is_kept)
            items[n_kept++] = items[i];
    }
    findings->count = n_kept;
    for (size_t i = 0; i < n_kept; i++)
        items[i].box = map_back(items[i].box, &reading->placement);
}
