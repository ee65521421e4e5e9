/* daemon/vision/head.h: how a model's outputs are to be read as classes or boxes. */
#pragma once
#include "daemon/vision/findings.h"
#include "daemon/vision/labels.h"
#include "daemon/vision/wishes.h"
#include "engine/model.h"

enum { SSD_BOXES, SSD_CLASSES, SSD_SCORES, SSD_COUNT, SSD_OUTPUTS };
enum { BOX_NUMBERS = 4 }; /* two corners, or a centre and a size */

struct head {
    size_t outputs[SSD_OUTPUTS];          /* in the model's order; all but SSD have one */
    struct meaning meanings[SSD_OUTPUTS]; /* of those */
    size_t n_classes;                     /* 0 if the shapes do not tell */
    struct labels labels;                 /* by a finding's index */

    enum vision_task task;

    enum score_activation activation; /* of a classifier; never AUTO */
    bool is_binary; /* its one score is the second label's, and the rest the first's */

    enum box_format boxes; /* of a detector; never AUTO */
    bool is_transposed;    /* YOLO's candidates lie along the last axis */
    float max_overlap;
};

/* Chooses by the shapes that the outputs have for one image of the recipe's size, or says why it
 * cannot. A count of labels, or else 0, settles what the shapes leave open. */
bool head_choose(struct head *head, const struct port *outputs, size_t n_outputs,
                 const struct image_recipe *recipe, const struct wishes *wishes, size_t n_labels,
                 struct error *err);
/* Gives the head its labels, lined up with the classes, or fails if they cannot be its own. */
bool head_take_labels(struct head *head, const struct port *outputs, struct labels labels,
                      struct region *memory, struct error *err);
