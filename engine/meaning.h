/* engine/meaning.h: what the numbers in a model's inputs and outputs stand for, as far as its graph
 * tells. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum ending {
    ENDING_UNKNOWN,
    ENDING_PLAIN,         /* nothing squashes them, so scores are logits */
    ENDING_PROBABILITIES, /* they come from a softmax or a sigmoid */
    ENDING_LOGARITHMS,    /* from a log-softmax */
};

struct meaning {
    enum ending ending; /* of an output */
    float quantum;      /* a stored q stands for (q - zero_point) * quantum; 0 if that is unknown */
    int32_t zero_point;
};

struct graph;
/* Gives one for each input and then each output of a graph that no pass has changed yet. They last
 * as long as the graph. NULL if it has failed. */
const struct meaning *meaning_find(struct graph *graph);

/* Whether bytes can stand only for 0 to 1, which is how TFLite stores a softmax or a sigmoid. */
static inline bool meaning_spans_unit(const struct meaning *meaning, bool is_signed)
{
    return meaning->quantum == 1.0F / 256 && meaning->zero_point == (is_signed ? INT8_MIN : 0);
}
