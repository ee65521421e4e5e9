#include "daemon/vision/wishes_json.h"

#include <math.h>
#include <string.h>

/* Keys may come in any order, so these are gathered first. */
struct reader {
    struct wishes *wishes;
    float range[2], mean[3], std[3];
    struct error *err;
};

enum key {
    KEY_PRESET,
    KEY_WIDTH,
    KEY_HEIGHT,
    KEY_FIT,
    KEY_RESIZE,
    KEY_PAD,
    KEY_BACKGROUND,
    KEY_FILTER,
    KEY_COLOR,
    KEY_LAYOUT,
    KEY_RANGE,
    KEY_MEAN,
    KEY_STD,
    KEY_OUTPUT,
    KEY_ACTIVATION,
    KEY_BOXES,
    KEY_MAX_OVERLAP,
};

/* Each list is in the order of its enum. */
static const char *const KEYS[] = {"preset", "width",       "height", "fit",    "resize",
                                   "pad",    "background",  "filter", "color",  "layout",
                                   "range",  "mean",        "std",    "output", "activation",
                                   "boxes",  "max_overlap", NULL};
static const char *const FITS[] = {"stretch", "crop", "letterbox", NULL};
static const char *const FILTERS[] = {"bilinear", "bicubic", "nearest", "lanczos", NULL};
static const char *const COLORS[] = {"rgb", "bgr", NULL};
static const char *const LAYOUTS[] = {"nhwc", "nchw", NULL};
static const char *const ACTIVATIONS[] = {"auto", "none", "softmax", "sigmoid", NULL};
static const char *const BOX_FORMATS[] = {"auto", "ssd", "yolov5", "yolov8", "yolov10", NULL};

/* -1 on failure. */
static int find_word(struct json_spot spot, const char *typed, const char *const *words,
                     const char *kind, struct error *err)
{
    struct known_words known = {.spelling.typed = typed};
    for (int i = 0; words[i]; i++) {
        if (strcmp(words[i], typed) == 0)
            return i;
        known_words_add(&known, words[i]);
    }
    json_spot_refuse_word(spot, &known, kind, err);
    return -1;
}

static int read_word(struct json_spot spot, const char *const *words, struct error *err)
{
    return find_word(spot, json_spot_string(spot), words, "value", err);
}

static bool read_preset(struct json_spot spot, struct wishes *wishes, struct error *err)
{
    int preset = find_word(spot, json_spot_string(spot), PRESET_NAMES, "preset", err);
    if (preset >= 0)
        wishes_take_preset(wishes, PRESET_NAMES[preset]);
    return preset >= 0;
}

static bool read_side(struct json_spot spot, uint32_t *side, struct error *err)
{
    int count = 0;
    bool ok = json_spot_read_count(spot, IMAGE_MAX_TENSOR_SIDE, &count, err);
    *side = (uint32_t)count;
    return ok;
}

static bool read_numbers(struct json_spot spot, float *numbers, size_t count)
{
    bool is_single = count == 3 && json_array_size(spot.value) <= 1;
    if (!is_single && json_array_size(spot.value) != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *item =
            json_is_array(spot.value) ? json_array_get(spot.value, is_single ? 0 : i) : spot.value;
        if (!json_is_number(item) || fabs(json_number_value(item)) > 1e9)
            return false;
        numbers[i] = (float)json_number_value(item);
    }
    return true;
}

static bool read_background(struct json_spot spot, struct image_recipe *recipe, struct error *err)
{
    float levels[3];
    bool is_good = read_numbers(spot, levels, 3);
    for (size_t c = 0; is_good && c < 3; c++) {
        is_good = levels[c] >= 0 && levels[c] <= UINT8_MAX && levels[c] == rintf(levels[c]);
        recipe->background[c] = is_good ? (uint8_t)levels[c] : 0;
    }
    recipe->has_background = true;
    return is_good || json_spot_expect(spot, "a grey from 0 to 255, or [red, green, blue]", err);
}

static bool read_value_key(struct reader *reader, enum key key, struct json_spot spot)
{
    const float *std = reader->std;
    if (key == KEY_RANGE)
        return (read_numbers(spot, reader->range, 2) && reader->range[0] != reader->range[1]) ||
               json_spot_expect(spot, "what black and white become, such as [0, 1]", reader->err);
    if (key == KEY_MEAN)
        return read_numbers(spot, reader->mean, 3) ||
               json_spot_expect(spot, "a number, or one for each of 3 channels", reader->err);
    return (read_numbers(spot, reader->std, 3) && std[0] > 0 && std[1] > 0 && std[2] > 0) ||
           json_spot_expect(spot, "a number above 0, or one for each of 3 channels", reader->err);
}

static bool read_word_key(struct wishes *wishes, enum key key, struct json_spot spot,
                          struct error *err)
{
    static const char *const *const choices[] = {
        [KEY_FIT] = FITS,       [KEY_FILTER] = FILTERS,         [KEY_COLOR] = COLORS,
        [KEY_LAYOUT] = LAYOUTS, [KEY_ACTIVATION] = ACTIVATIONS, [KEY_BOXES] = BOX_FORMATS,
    };
    struct image_recipe *recipe = &wishes->recipe;
    int word = read_word(spot, choices[key], err);
    if (word < 0)
        return false;
    wishes->has_fit |= key == KEY_FIT;
    wishes->has_layout |= key == KEY_LAYOUT;
    if (key == KEY_FIT)
        recipe->fit = (enum image_fit)word;
    else if (key == KEY_FILTER)
        recipe->filter = (enum image_filter)word;
    else if (key == KEY_COLOR)
        recipe->color = (enum image_color)word;
    else if (key == KEY_LAYOUT)
        recipe->layout = (enum image_layout)word;
    else if (key == KEY_ACTIVATION)
        wishes->activation = (enum score_activation)word;
    else
        wishes->boxes = (enum box_format)word;
    return true;
}

static bool read_member(struct reader *reader, struct json_spot spot)
{
    struct wishes *wishes = reader->wishes;
    struct error *err = reader->err;
    int key = find_word(spot, spot.key, KEYS, "key", err);
    int64_t whole = json_spot_whole_number(spot);
    double number = json_number_value(spot.value);
    switch (key) {
    case KEY_PRESET:
        return true;
    case KEY_WIDTH:
        return read_side(spot, &wishes->recipe.width, err);
    case KEY_HEIGHT:
        return read_side(spot, &wishes->recipe.height, err);
    case KEY_RESIZE:
        return read_side(spot, &wishes->recipe.resize_edge, err);
    case KEY_PAD:
        wishes->recipe.pad = (uint8_t)whole;
        wishes->has_pad = true;
        return (whole >= 0 && whole <= UINT8_MAX) ||
               json_spot_expect(spot, "a grey from 0 to 255", err);
    case KEY_BACKGROUND:
        return read_background(spot, &wishes->recipe, err);
    case KEY_RANGE:
    case KEY_MEAN:
    case KEY_STD:
        return read_value_key(reader, (enum key)key, spot);
    case KEY_OUTPUT:
        wishes->output = json_string_value(spot.value);
        return wishes->output || json_spot_expect(spot, "the name of an output", err);
    case KEY_MAX_OVERLAP:
        wishes->max_overlap = (float)fmin(fmax(number, 0), 1);
        return (number > 0 && number <= 1) ||
               json_spot_expect(spot, "a number above 0 and up to 1", err);
    default:
        return key >= 0 && read_word_key(wishes, (enum key)key, spot, err);
    }
}

static bool has(struct json_spot object, enum key key)
{
    return json_object_get(object.value, KEYS[key]);
}

/* Means of 0.485 and of 123.675 are both common, so nothing is assumed of their unit. */
static bool combine(const struct reader *reader, struct json_spot setting)
{
    struct wishes *wishes = reader->wishes;
    struct image_recipe *recipe = &wishes->recipe;
    if (has(setting, KEY_RANGE))
        wishes_set_values(wishes, reader->range[0], reader->range[1], reader->mean, reader->std);
    else if (has(setting, KEY_MEAN) || has(setting, KEY_STD))
        return error_set(reader->err, ERROR_INVALID,
                         "\"mean\" and \"std\" need the \"range\" that they apply to, such as "
                         "[0, 1] or [0, 255]");
    if (has(setting, KEY_RESIZE) && has(setting, KEY_FIT) && recipe->fit != IMAGE_CROP)
        return error_set(reader->err, ERROR_INVALID, "\"resize\" goes only with \"fit\": \"crop\"");
    if (has(setting, KEY_RESIZE)) {
        recipe->fit = IMAGE_CROP;
        wishes->has_fit = true;
    }
    if (has(setting, KEY_RESIZE) || has(setting, KEY_FIT))
        recipe->resize_width = recipe->resize_height = 0;
    return true;
}

bool wishes_json_apply(struct json_spot setting, struct wishes *wishes, struct error *err)
{
    if (json_is_string(setting.value))
        return read_preset(setting, wishes, err);
    if (!json_is_object(setting.value))
        return json_spot_expect(setting, "a preset such as \"imagenet\", or an object", err);
    JSON_FOR_EACH (member, setting)
        if (strcmp(member.key, KEYS[KEY_PRESET]) == 0 && !read_preset(member, wishes, err))
            return false;
    struct reader reader = {wishes, .std = {1, 1, 1}, .err = err};
    JSON_FOR_EACH (member, setting)
        if (!read_member(&reader, member))
            return false;
    return combine(&reader, setting) || json_spot_blame(setting, err);
}
