/* Any floats as the outputs of a classifier and of each kind of detector. The first byte chooses.
 */
#include <string.h>

#include "base/mem.h"
#include "daemon/vision/reading.h"
#include "tests/fuzz/target.h"

enum { COLUMNS = 6, WIDTH = 200, HEIGHT = 100 };

static void lay_out(struct reading *reading, float *numbers, int64_t rows)
{
    const struct head *head = reading->head;
    struct shape table = {
        3, {1, head->is_transposed ? COLUMNS : rows, head->is_transposed ? rows : COLUMNS}};
    reading->outputs[0] = (struct tensor){DTYPE_F32, table, numbers + 1};
    if (head->boxes != BOXES_SSD)
        return;
    reading->outputs[SSD_COUNT] = (struct tensor){DTYPE_F32, {1, {1}}, numbers};
    reading->outputs[SSD_BOXES].shape = (struct shape){3, {1, rows, 4}};
    reading->outputs[SSD_CLASSES] =
        (struct tensor){DTYPE_F32, {2, {1, rows}}, numbers + 1 + 4 * rows};
    reading->outputs[SSD_SCORES] =
        (struct tensor){DTYPE_F32, {2, {1, rows}}, numbers + 1 + 5 * rows};
}

static void check_findings(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *item = &findings->items[i];
        const struct box *box = &item->box;
        FUZZ_CHECK(item->score >= 0 && item->score <= (i ? item[-1].score : 1));
        FUZZ_CHECK(findings->task == TASK_CLASSIFY ||
                   (box->left >= 0 && box->left < box->right && box->right <= WIDTH &&
                    box->top >= 0 && box->top < box->bottom && box->bottom <= HEIGHT));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct head heads[] = {
        {.task = TASK_CLASSIFY, .activation = ACTIVATION_SOFTMAX},
        {.task = TASK_CLASSIFY, .activation = ACTIVATION_NONE},
        {.task = TASK_DETECT, .boxes = BOXES_SSD},
        {.task = TASK_DETECT, .n_classes = 1, .boxes = BOXES_YOLOV5, .max_overlap = 0.5F},
        {.task = TASK_DETECT, .n_classes = 2, .boxes = BOXES_YOLOV8, true, 0.5F},
        {.task = TASK_DETECT, .boxes = BOXES_YOLOV10},
    };
    static const struct image_recipe recipe = {.width = 64, .height = 64};
    if (size < 1 + (1 + COLUMNS) * sizeof(float))
        return 0;
    size_t rows = ((size - 1) / sizeof(float) - 1) / COLUMNS;
    AUTO_FREE float *numbers = mem_new(1 + rows * COLUMNS, sizeof *numbers);
    FUZZ_CHECK(numbers);
    memcpy(numbers, data + 1, (1 + rows * COLUMNS) * sizeof *numbers);
    struct head head = heads[data[0] % COUNT_OF(heads)];
    if (head.task == TASK_CLASSIFY)
        head.n_classes = rows * COLUMNS;
    struct reading reading = {&head,
                              .recipe = &recipe,
                              {0, 16, 64, 32, WIDTH, HEIGHT},
                              {head.task, data[0] / COUNT_OF(heads), -1}};
    lay_out(&reading, numbers, (int64_t)rows);

    AUTO_FREE struct finding *items = mem_new(reading_room(&reading), sizeof *items);
    FUZZ_CHECK(items);
    struct findings findings = {.items = items};
    struct error err = {0};
    if (reading_find(&reading, &findings, &err))
        check_findings(&findings);
    else
        fuzz_check_error(&err);
    return 0;
}
