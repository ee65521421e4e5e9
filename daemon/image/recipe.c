/* What follows from a recipe alone, or with an image's size. */
#include <math.h>

#include "daemon/image/image.h"

size_t image_recipe_channels(const struct image_recipe *recipe)
{
    return recipe->color == IMAGE_GREY ? 1 : 3;
}

size_t image_recipe_bytes(const struct image_recipe *recipe)
{
    return (size_t)recipe->width * recipe->height * image_recipe_channels(recipe) *
           dtype_size(recipe->dtype);
}

static bool check_sizes(const struct image_recipe *recipe, struct error *err)
{
    const uint32_t sides[] = {recipe->width, recipe->height, recipe->resize_width,
                              recipe->resize_height, recipe->resize_edge};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        if (sides[i] > IMAGE_MAX_TENSOR_SIDE)
            return error_set(err, ERROR_INVALID,
                             "images cannot be resized to %u pixels, only to %d", sides[i],
                             IMAGE_MAX_TENSOR_SIDE);
    return (recipe->width && recipe->height) ||
           error_set(err, ERROR_INVALID, "images cannot be resized to %ux%u", recipe->width,
                     recipe->height);
}

bool image_recipe_check(const struct image_recipe *recipe, struct error *err)
{
    bool is_integer = dtype_is_byte_integer(recipe->dtype);
    if (!is_integer && recipe->dtype != DTYPE_F32 && recipe->dtype != DTYPE_F16)
        return error_set(err, ERROR_INVALID, "images become FP32, FP16, UINT8 or INT8, not %s",
                         dtype_wire_name(recipe->dtype));
    if (is_integer && !(isnormal(recipe->quantum) && recipe->quantum > 0))
        return error_set(err, ERROR_INVALID, "the quantisation scale %g is not above 0",
                         recipe->quantum);
    for (size_t c = 0; c < image_recipe_channels(recipe); c++) {
        float divisor = recipe->std[c] * (is_integer ? recipe->quantum : 1);
        float reach = (255 * fabsf(recipe->scale) + fabsf(recipe->mean[c])) / divisor;
        if (!isfinite(reach) || !isfinite(divisor))
            return error_set(err, ERROR_INVALID,
                             "scale %g, mean %g and std %g do not give finite numbers",
                             recipe->scale, recipe->mean[c], recipe->std[c]);
    }
    return check_sizes(recipe, err);
}

/* The longer edge is rounded down, as torchvision and transformers do. */
static void cover(struct image_placement *place, const struct image_recipe *recipe)
{
    int64_t width = place->original_width, height = place->original_height;
    int64_t least_width = recipe->resize_edge ? recipe->resize_edge : recipe->width;
    int64_t least_height = recipe->resize_edge ? recipe->resize_edge : recipe->height;
    bool width_decides = least_width * height >= least_height * width;
    place->width = width_decides ? least_width : least_height * width / height;
    place->height = width_decides ? least_width * height / width : least_height;
}

static void fit_inside(struct image_placement *place, const struct image_recipe *recipe)
{
    double width = place->original_width, height = place->original_height;
    double ratio = fmin(recipe->width / width, recipe->height / height);
    place->width = (int64_t)fmax(1, rint(width * ratio));
    place->height = (int64_t)fmax(1, rint(height * ratio));
}

struct image_placement image_place(const struct image *image, const struct image_recipe *recipe)
{
    struct image_placement place = {
        .width = recipe->resize_width ? recipe->resize_width : recipe->width,
        .height = recipe->resize_height ? recipe->resize_height : recipe->height,
        .original_width = image->width,
        .original_height = image->height,
    };
    if (recipe->fit == IMAGE_CROP)
        cover(&place, recipe);
    else if (recipe->fit == IMAGE_LETTERBOX)
        fit_inside(&place, recipe);
    /* The odd pixel of a crop or of padding is at the right, or the bottom. */
    place.left = (recipe->width - place.width) / 2;
    place.top = (recipe->height - place.height) / 2;
    return place;
}

static double map_back(double at, int64_t start, int64_t size, uint32_t original)
{
    return fmin(fmax((at - (double)start) * original / (double)size, 0), original);
}

void image_map_back(const struct image_placement *placement, double *x, double *y)
{
    *x = map_back(*x, placement->left, placement->width, placement->original_width);
    *y = map_back(*y, placement->top, placement->height, placement->original_height);
}
