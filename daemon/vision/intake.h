/* daemon/vision/intake.h: fits what a model's files wish for to the input that takes its images. */
#pragma once
#include "daemon/vision/wishes.h"
#include "engine/model.h"

/* The one input that has an image's type and shape, or NULL. Unless the user has said that the
 * model takes images, a tiny one does not count. */
const struct port *intake_find(const struct model_info *info, bool is_expected);

/* Sets the recipe's size, layout, channels and type. */
bool intake_fit_shape(struct image_recipe *recipe, const struct port *input,
                      const struct wishes *wishes, struct error *err);
/* Completes it. Fails if nothing tells what numbers the model wants. */
bool intake_fit_values(struct image_recipe *recipe, const struct port *input,
                       const struct wishes *wishes, bool prefers_letterbox, struct error *err);

/* The input's shape for that many images. */
struct shape intake_shape(const struct image_recipe *recipe, size_t n_images);
