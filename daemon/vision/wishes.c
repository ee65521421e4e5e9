#include "daemon/vision/wishes.h"

#include <string.h>

const char *const PRESET_NAMES[] = {"imagenet", "inception", "caffe", "clip",
                                    "yolo",     "unit",      "raw",   NULL};

/* In the order of the names. */
static const struct preset {
    float range[2], mean[3], std[3];
    enum image_fit fit;
    float crop_share;
    enum image_filter filter;
    enum image_color color;
    uint32_t usual_side;
} PRESETS[] = {
    {{0, 1},
     {0.485F, 0.456F, 0.406F},
     {0.229F, 0.224F, 0.225F},
     IMAGE_CROP,
     0.875F,
     .usual_side = 224},
    {{-1, 1}, .std = {1, 1, 1}},
    {{0, 255}, {103.939F, 116.779F, 123.68F}, {1, 1, 1}, .color = IMAGE_BGR},
    {{0, 1},
     {0.48145466F, 0.4578275F, 0.40821073F},
     {0.26862954F, 0.26130258F, 0.27577711F},
     IMAGE_CROP,
     .filter = IMAGE_BICUBIC,
     .usual_side = 224},
    {{0, 1}, .std = {1, 1, 1}, IMAGE_LETTERBOX, .usual_side = 640},
    {{0, 1}, .std = {1, 1, 1}},
    {{0, 255}, .std = {1, 1, 1}},
};
_Static_assert(COUNT_OF(PRESETS) + 1 == COUNT_OF(PRESET_NAMES), "each preset has a name");

void wishes_set_values(struct wishes *wishes, float black, float white, const float mean[3],
                       const float std[3])
{
    struct image_recipe *recipe = &wishes->recipe;
    recipe->scale = (white - black) / 255;
    wishes->has_values = true;
    wishes->is_per_channel = false;
    for (size_t c = 0; c < 3; c++) {
        wishes->is_per_channel |= mean[c] != mean[0] || std[c] != std[0];
        recipe->mean[c] = mean[c] - black;
        recipe->std[c] = std[c];
    }
}

void wishes_take_preset(struct wishes *wishes, const char *name)
{
    size_t index = 0;
    while (index + 1 < COUNT_OF(PRESETS) && strcmp(PRESET_NAMES[index], name) != 0)
        index++;
    const struct preset *preset = &PRESETS[index];
    wishes->recipe = IMAGE_RECIPE_DEFAULTS;
    wishes->recipe.fit = preset->fit;
    wishes->recipe.filter = preset->filter;
    wishes->recipe.color = preset->color;
    wishes->has_fit = preset->fit != IMAGE_STRETCH;
    wishes->crop_share = preset->crop_share;
    wishes->usual_side = preset->usual_side;
    wishes_set_values(wishes, preset->range[0], preset->range[1], preset->mean, preset->std);
}
