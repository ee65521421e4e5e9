#include "daemon/vision/intake.h"

#include <inttypes.h>
#include <math.h>

enum { IMAGE_RANK = 4, LEAST_SIDE = 8, LETTERBOX_GREY = 114 };

struct axes {
    int channels, height, width;
};

static struct axes axes_of(enum image_layout layout)
{
    return layout == IMAGE_NCHW ? (struct axes){1, 2, 3} : (struct axes){3, 1, 2};
}

static bool is_channel_count(int64_t size)
{
    return size == 1 || size == 3;
}

/* Some exporters leave even the channels open. */
static bool may_have_layout(const struct shape *shape, enum image_layout layout, int64_t least_side)
{
    struct axes axes = axes_of(layout);
    int64_t height = shape->dims[axes.height], width = shape->dims[axes.width];
    return (is_channel_count(shape->dims[axes.channels]) ||
            (shape->dims[axes.channels] < 0 && height < 0 && width < 0)) &&
           (height < 0 || height >= least_side) && (width < 0 || width >= least_side);
}

const struct port *intake_find(const struct model_info *info, bool is_expected)
{
    const struct port *found = NULL;
    int64_t least_side = is_expected ? 1 : LEAST_SIDE;
    for (const struct port *port = info->inputs; port < info->inputs + info->n_inputs; port++) {
        bool has_type = port->dtype == DTYPE_F32 || port->dtype == DTYPE_F16 ||
                        dtype_is_byte_integer(port->dtype);
        if (!has_type || port->shape.rank != IMAGE_RANK ||
            !(may_have_layout(&port->shape, IMAGE_NCHW, least_side) ||
              may_have_layout(&port->shape, IMAGE_NHWC, least_side)))
            continue;
        if (found)
            return NULL;
        found = port;
    }
    return found;
}

static bool choose_layout(struct image_recipe *recipe, const struct port *input,
                          const struct wishes *wishes, struct error *err)
{
    bool may_be_first = may_have_layout(&input->shape, IMAGE_NCHW, 1);
    bool may_be_last = may_have_layout(&input->shape, IMAGE_NHWC, 1);
    if (wishes->has_layout)
        return may_have_layout(&input->shape, recipe->layout, 1) ||
               error_set(err, ERROR_INVALID, "the \"layout\" contradicts input '%s', which is %s",
                         input->name, shape_text(&input->shape).text);
    recipe->layout = may_be_first ? IMAGE_NCHW : IMAGE_NHWC;
    return may_be_first != may_be_last || wishes->is_usually_nchw ||
           error_set(err, ERROR_INVALID,
                     "input '%s' is %s, which does not show where its channels are; give \"image\" "
                     "a \"layout\" of \"nchw\" or \"nhwc\" in inferd.json",
                     input->name, shape_text(&input->shape).text);
}

static bool choose_side(uint32_t *side, int64_t size, const char *key, const struct port *input,
                        const struct wishes *wishes, struct error *err)
{
    if (size >= 0 && *side && *side != size)
        return error_set(err, ERROR_INVALID,
                         "a %s of %" PRIu32 " contradicts input '%s', which is %s", key, *side,
                         input->name, shape_text(&input->shape).text);
    if (!*side)
        *side = size >= 0 ? (uint32_t)MIN(size, UINT32_MAX) : wishes->usual_side;
    return *side ||
           error_set(err, ERROR_INVALID,
                     "input '%s' takes images of any size; in the model's inferd.json, "
                     "choose one, as in {\"image\": {\"width\": 224, \"height\": 224}}, or "
                     "a preset that has one, as in {\"image\": \"imagenet\"}",
                     input->name);
}

bool intake_fit_shape(struct image_recipe *recipe, const struct port *input,
                      const struct wishes *wishes, struct error *err)
{
    *recipe = wishes->recipe;
    recipe->dtype = input->dtype;
    if (!choose_layout(recipe, input, wishes, err))
        return false;
    struct axes axes = axes_of(recipe->layout);
    const int64_t *sizes = input->shape.dims;
    if (sizes[axes.channels] == 1)
        recipe->color = IMAGE_GREY;
    return choose_side(&recipe->width, sizes[axes.width], "width", input, wishes, err) &&
           choose_side(&recipe->height, sizes[axes.height], "height", input, wishes, err);
}

/* Calibration on images from black to white leaves one of these ranges spread over all the bytes.
 */
static bool spans_usual_range(const struct meaning *meaning)
{
    static const float ranges[][2] = {{0, 1}, {-1, 1}, {0, 255}};
    float least = ((float)INT8_MIN - (float)meaning->zero_point) * meaning->quantum;
    float most = ((float)INT8_MAX - (float)meaning->zero_point) * meaning->quantum;
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        float slack = (ranges[i][1] - ranges[i][0]) / 100;
        if (fabsf(least - ranges[i][0]) <= slack && fabsf(most - ranges[i][1]) <= slack)
            return true;
    }
    return false;
}

static bool choose_values(struct image_recipe *recipe, const struct port *input,
                          const struct wishes *wishes, struct error *err)
{
    if (wishes->has_values) {
        if (input->meaning.quantum > 0) {
            recipe->quantum = input->meaning.quantum;
            recipe->zero_point = input->meaning.zero_point;
        } else if (!dtype_is_float(input->dtype) && fabsf(recipe->scale / recipe->std[0]) < 0.5F) {
            return error_set(
                err, ERROR_INVALID,
                "input '%s' is %s with no scale, so normalised pixels would be rounded "
                "away; use the preset \"raw\", or a \"range\" of whole numbers",
                input->name, dtype_wire_name(input->dtype));
        }
        return recipe->color != IMAGE_GREY || !wishes->is_per_channel ||
               error_set(err, ERROR_INVALID,
                         "input '%s' is grey, but the mean and std are for colours", input->name);
    }
    if (input->dtype == DTYPE_I8 && spans_usual_range(&input->meaning))
        recipe->zero_point = INT8_MIN;
    else if (input->dtype != DTYPE_U8)
        return error_set(
            err, ERROR_INVALID,
            "nothing tells how pixels become the %s numbers of input '%s'; set \"image\" "
            "in the model's inferd.json, as in {\"image\": \"imagenet\"}. The presets are "
            "\"imagenet\" (PyTorch's mean and std, centre crop), \"inception\" (-1 to 1), "
            "\"caffe\" (BGR less the mean), \"clip\", \"yolo\" (0 to 1, letterbox), "
            "\"unit\" (0 to 1) and \"raw\" (0 to 255)",
            dtype_wire_name(input->dtype), input->name);
    return true;
}

bool intake_fit_values(struct image_recipe *recipe, const struct port *input,
                       const struct wishes *wishes, bool prefers_letterbox, struct error *err)
{
    if (!wishes->has_fit && prefers_letterbox)
        recipe->fit = IMAGE_LETTERBOX;
    if (!wishes->has_pad && recipe->fit == IMAGE_LETTERBOX)
        recipe->pad = LETTERBOX_GREY;
    if (recipe->fit == IMAGE_CROP && !recipe->resize_edge && wishes->crop_share > 0)
        recipe->resize_edge = (uint32_t)fmin(
            MAX(recipe->width, recipe->height) / (double)wishes->crop_share, UINT32_MAX);
    return choose_values(recipe, input, wishes, err) && image_recipe_check(recipe, err);
}

struct shape intake_shape(const struct image_recipe *recipe, size_t n_images)
{
    struct axes axes = axes_of(recipe->layout);
    struct shape shape = {IMAGE_RANK, {(int64_t)n_images}};
    shape.dims[axes.channels] = (int64_t)image_recipe_channels(recipe);
    shape.dims[axes.height] = recipe->height;
    shape.dims[axes.width] = recipe->width;
    return shape;
}
