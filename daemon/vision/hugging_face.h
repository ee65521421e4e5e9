/* daemon/vision/hugging_face.h: reads the files that transformers saves beside a model. Messages
 * leave the path for the caller to add. */
#pragma once
#include <jansson.h>

#include "daemon/vision/labels.h"
#include "daemon/vision/wishes.h"

/* Follows a preprocessor_config.json as the processor class that it names would, or else refuses
 * it. `wishes` is then unchanged. */
bool hugging_face_read_processor(const json_t *config, struct wishes *wishes, struct error *err);

/* The id2label of a config.json, or no labels if it has none. */
bool hugging_face_read_labels(json_t *config, struct labels *labels, struct region *memory,
                              struct error *err);
/* Whether a config.json says that several classes may be true at once. */
bool hugging_face_is_multi_label(const json_t *config);
