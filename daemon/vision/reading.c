#include "daemon/vision/reading.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/vision/classify.h"
#include "daemon/vision/detect.h"

/* Suppression takes time with the square of the boxes that are kept. */
enum { USUAL_CLASSES = 5, USUAL_BOXES = 100, MAX_BOXES = 1000 };
static const float USUAL_THRESHOLD = 0.25F;

size_t reading_room(const struct reading *reading)
{
    return reading->head->task == TASK_CLASSIFY ? classify_room(reading) : detect_room(reading);
}

static int compare(const void *first, const void *second)
{
    const struct finding *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->box.left > b->box.left) - (a->box.left < b->box.left);
}

/* A few of a thousand are found in a tenth of the time that sorting them takes. */
static void bring_best_forward(struct finding *items, size_t count, size_t top)
{
    enum { FEW = 32 };
    if (top > FEW) {
        qsort(items, count, sizeof *items, compare);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        struct finding item = items[i];
        size_t place = MIN(i, top);
        for (; place > 0 && compare(&item, &items[place - 1]) < 0; place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

bool reading_find(const struct reading *reading, struct findings *findings, struct error *err)
{
    const struct question *question = &reading->question;
    findings->task = reading->head->task;
    findings->width = reading->placement.original_width;
    findings->height = reading->placement.original_height;
    findings->count = 0;
    if (findings->task == TASK_CLASSIFY) {
        size_t top = question->top ? question->top : USUAL_CLASSES;
        if (!classify_score(reading, findings, err))
            return false;
        bring_best_forward(findings->items, findings->count, top);
        findings->count = MIN(findings->count, top);
    } else {
        float threshold = question->threshold < 0 ? USUAL_THRESHOLD : question->threshold;
        if (!detect_gather(reading, threshold, findings, err))
            return false;
        qsort(findings->items, findings->count, sizeof *findings->items, compare);
        detect_select(reading, question->top ? MIN(question->top, MAX_BOXES) : USUAL_BOXES,
                      findings);
    }
    for (struct finding *item = findings->items; item < findings->items + findings->count; item++) {
        item->label = labels_get(&reading->head->labels, item->index);
        item->score = fminf(fmaxf(item->score, 0), 1);
    }
    return true;
}
