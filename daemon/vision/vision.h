/* daemon/vision/vision.h: how one version of a model takes images and what its results mean,
 * gathered from its settings, the files beside it, and its own. It never changes. */
#pragma once
#include "daemon/util/json_file.h"
#include "daemon/vision/head.h"
#include "daemon/vision/side_files.h"

struct vision {
    size_t input;               /* which of the model's */
    struct image_recipe recipe; /* if there is a fault, only its size may be right, or else is 0 */
    const char *recipe_fault;   /* why it cannot take images, or NULL */
    struct head head;
    const char *head_fault; /* why it cannot be asked about them, or NULL */
};

struct vision_sources {
    const struct model_info *info;
    struct model *model;      /* NULL if the engine does not run it itself */
    struct side_files files;  /* the model's path may be NULL */
    struct json_spot setting; /* the "image" of its inferd.json; with no value if there is none */
};

/* Start with the labels that the model's settings give. */
struct vision_outcome {
    const struct vision *vision; /* NULL unless the model has an input for images */
    const struct labels *labels; /* NULL, or one for each output */
    const char *warning;         /* the first side file that is of no use, and why; or NULL */
};

/* All that it gives lies in `memory`. Only a fault in the setting, or a lack of memory, fails it:
 * the other files may have been written for other programs, and a model serves tensors without
 * them. */
bool vision_load(const struct vision_sources *sources, struct vision_outcome *outcome,
                 struct region *memory, struct error *err);

/* Appends the "image" member of a model's metadata, with the comma before it. */
void vision_print(const struct vision *vision, struct buffer *out);
