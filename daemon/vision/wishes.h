/* daemon/vision/wishes.h: what a model's files say about its images and its results, before that is
 * held against the model. Start from WISHES_NONE; each source overwrites what it speaks of. */
#pragma once
#include "daemon/image/image.h"

enum score_activation { ACTIVATION_AUTO, ACTIVATION_NONE, ACTIVATION_SOFTMAX, ACTIVATION_SIGMOID };

/* How a detector's outputs hold its boxes. */
enum box_format {
    BOXES_AUTO,
    BOXES_SSD,     /* four outputs: corners, classes, scores and their count */
    BOXES_YOLOV5,  /* candidates of centre, size, objectness and a score for each class */
    BOXES_YOLOV8,  /* the same without objectness */
    BOXES_YOLOV10, /* results of corners, score and class */
};

struct wishes {
    /* Its size is 0 where unsaid, and its type and quantisation are always the model's to say. */
    struct image_recipe recipe;
    bool has_values; /* its scale, mean and std are given */
    bool has_fit, has_layout, has_pad;
    bool is_per_channel;  /* mean or std has three numbers */
    bool is_usually_nchw; /* where the shape leaves it open */
    uint32_t usual_side;  /* for an input of any size */
    float crop_share;     /* how much of the shorter edge a crop keeps, if resize_edge is 0 */

    const char *output; /* or NULL */
    enum score_activation activation;
    bool is_multi_label; /* several classes may be true, so logits get a sigmoid */
    enum box_format boxes;
    float max_overlap;
};

#define WISHES_NONE ((struct wishes){.recipe = IMAGE_RECIPE_DEFAULTS, .max_overlap = 0.45F})

/* NULL ends the list. */
extern const char *const PRESET_NAMES[];
/* Replaces all that they say about images. */
void wishes_take_preset(struct wishes *wishes, const char *name);

/* Black becomes `black`, white `white`, and then each channel (x - mean) / std. */
void wishes_set_values(struct wishes *wishes, float black, float white, const float mean[3],
                       const float std[3]);
