#include "daemon/vision/classify.h"

#include <math.h>

#include "daemon/vision/numbers.h"

size_t classify_room(const struct reading *reading)
{
    return shape_count(&reading->outputs[0].shape) + reading->head->is_binary;
}

static void apply_softmax(struct finding *items, size_t count)
{
    float most = -INFINITY;
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        most = MAX(most, items[i].score);
    for (size_t i = 0; i < count; i++) {
        items[i].score = expf(items[i].score - most);
        sum += items[i].score;
    }
    for (size_t i = 0; i < count; i++)
        items[i].score = (float)(items[i].score / sum);
}

bool classify_score(const struct reading *reading, struct findings *findings, struct error *err)
{
    const struct head *head = reading->head;
    struct numbers scores = numbers_of(&reading->outputs[0], &head->meanings[0]);
    size_t count = shape_count(&reading->outputs[0].shape);
    struct finding *items = findings->items;
    if (count != head->n_classes)
        return error_set(err, ERROR_INVALID, "the output has %zu scores for this image, not %zu",
                         count, head->n_classes);
    for (size_t i = 0; i < count; i++) {
        float score = numbers_at(&scores, i);
        items[i] = (struct finding){
            .index = i,
            .score = head->activation == ACTIVATION_SIGMOID ? 1 / (1 + expf(-score)) : score,
        };
    }
    if (head->activation == ACTIVATION_SOFTMAX)
        apply_softmax(items, count);
    for (size_t i = 0; i < count; i++)
        if (!is_probability(items[i].score))
            return error_set(err, ERROR_INVALID,
                             "class %zu scores %g, which is no probability; check the "
                             "\"activation\" and \"range\" of \"image\" in inferd.json",
                             i, (double)items[i].score);
    if (head->is_binary) {
        items[1] = (struct finding){.index = 1, .score = items[0].score};
        items[0].score = 1 - items[1].score;
    }
    findings->count = classify_room(reading);
    return true;
}
