/* daemon/vision/findings.h: what a client may ask about an image, and the answer. */
#pragma once
#include <stdint.h>

#include "base/buffer.h"

enum vision_task { TASK_NONE, TASK_CLASSIFY, TASK_DETECT };

struct question {
    enum vision_task task;
    size_t top;      /* the most findings to give; 0 for the default: 5 classes, or 100 boxes */
    float threshold; /* the least score of a box, up to 1; negative for the default, 0.25 */
};

struct box {
    float left, top, right, bottom;
};

struct finding {
    size_t index;
    const char *label; /* or NULL */
    float score;       /* from 0 to 1 */
    struct box box;    /* of a detection, in the pixels of the upright original */
};

struct findings {
    enum vision_task task;
    uint32_t width, height; /* of the upright original */
    struct finding *items;  /* the best first */
    size_t count;
};

/* Appends the JSON object that the classify or the detect route answers with. */
void findings_print(const struct findings *findings, const char *model_name,
                    const char *model_version, struct buffer *out);
