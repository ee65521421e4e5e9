#include "daemon/vision/hugging_face.h"

#include <math.h>
#include <string.h>

#include "daemon/util/quantity.h"

enum quirk {
    QUIRK_NONE,
    QUIRK_CONVNEXT,     /* resizes by crop_pct and crops, but from 384 up only stretches */
    QUIRK_POOLFORMER,   /* resizes by crop_pct */
    QUIRK_LEVIT,        /* resizes a shortest edge by 256/224 */
    QUIRK_MOBILEVIT,    /* never normalises, and flips the channels */
    QUIRK_SEGFORMER,    /* never crops */
    QUIRK_EFFICIENTNET, /* may subtract 1 after rescaling, and divides by std twice */
};

struct statistics {
    float mean[3], std[3];
};
static const struct statistics HALVES = {{0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}};
static const struct statistics IMAGENET = {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
static const struct statistics CLIP = {{0.48145466F, 0.4578275F, 0.40821073F},
                                       {0.26862954F, 0.26130258F, 0.27577711F}};

/* A file leaves out what it likes, and its class's defaults then apply. */
static const struct processor {
    const char *name;
    const struct statistics *statistics;
    enum image_filter filter;
    uint32_t size, crop_size;
    bool is_square; /* a bare size means both sides, and not the shorter edge */
    bool crops;
    enum quirk quirk;
} PROCESSORS[] = {
    {"Beit", &HALVES, IMAGE_BICUBIC, 224, 224, true, false, QUIRK_NONE},
    {"Bit", &CLIP, IMAGE_BICUBIC, 224, 224, false, true, QUIRK_NONE},
    {"CLIP", &CLIP, IMAGE_BICUBIC, 224, 224, false, true, QUIRK_NONE},
    {"ChineseCLIP", &CLIP, IMAGE_BICUBIC, 224, 224, false, true, QUIRK_NONE},
    {"ConvNext", &HALVES, IMAGE_BICUBIC, 384, 0, false, false, QUIRK_CONVNEXT},
    {"DINOv3ViT", &IMAGENET, IMAGE_BILINEAR, 224, 0, true, false, QUIRK_NONE},
    {"DeiT", &HALVES, IMAGE_BICUBIC, 256, 224, true, true, QUIRK_NONE},
    {"EfficientNet", &HALVES, IMAGE_BICUBIC, 346, 289, true, false, QUIRK_EFFICIENTNET},
    {"Levit", &IMAGENET, IMAGE_BICUBIC, 224, 224, false, true, QUIRK_LEVIT},
    {"MobileNetV1", &HALVES, IMAGE_BILINEAR, 256, 224, false, true, QUIRK_NONE},
    {"MobileNetV2", &HALVES, IMAGE_BILINEAR, 256, 224, false, true, QUIRK_NONE},
    {"MobileViT", &HALVES, IMAGE_BICUBIC, 224, 256, false, true, QUIRK_MOBILEVIT},
    {"PoolFormer", &IMAGENET, IMAGE_BICUBIC, 224, 224, false, true, QUIRK_POOLFORMER},
    {"Pvt", &IMAGENET, IMAGE_BICUBIC, 224, 0, true, false, QUIRK_NONE},
    {"Segformer", &IMAGENET, IMAGE_BILINEAR, 512, 0, true, false, QUIRK_SEGFORMER},
    {"Siglip", &HALVES, IMAGE_BICUBIC, 224, 0, false, false, QUIRK_NONE},
    {"ViT", &HALVES, IMAGE_BILINEAR, 224, 0, true, false, QUIRK_NONE},
};

/* Failure is sticky. */
struct reader {
    const json_t *config;
    const struct processor *processor;
    struct error *err;
    bool has_failed;
};

static void refuse(struct reader *reader, const char *key, const char *why)
{
    if (!reader->has_failed)
        error_record(reader->err, ERROR_INVALID, "\"%s\" %s", key, why);
    reader->has_failed = true;
}

/* NULL for null too, which leaves the class's default in force. */
static const json_t *member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static const struct processor *find_processor(const json_t *config, struct error *err)
{
    static const char *const endings[] = {"ImageProcessor", "ImageProcessorFast",
                                          "ImageProcessorPil", "FeatureExtractor"};
    const char *name = json_string_value(member(config, "image_processor_type"));
    if (!name)
        name = json_string_value(member(config, "feature_extractor_type"));
    for (size_t i = 0; name && i < COUNT_OF(PROCESSORS); i++) {
        size_t length = strlen(PROCESSORS[i].name);
        for (size_t j = 0; j < COUNT_OF(endings); j++)
            if (strncmp(name, PROCESSORS[i].name, length) == 0 &&
                strcmp(name + length, endings[j]) == 0)
                return &PROCESSORS[i];
    }
    if (name)
        error_record(err, ERROR_INVALID, "the steps of a %.100s cannot be followed", name);
    else
        error_record(err, ERROR_INVALID, "it names no \"image_processor_type\"");
    return NULL;
}

static bool read_flag(struct reader *reader, const char *key, bool otherwise)
{
    const json_t *value = member(reader->config, key);
    if (value && !json_is_boolean(value))
        refuse(reader, key, "is not true or false");
    return value ? json_is_true(value) : otherwise;
}

static double read_factor(struct reader *reader, const char *key, double otherwise)
{
    const json_t *value = member(reader->config, key);
    double number = json_number_value(value);
    bool is_good = number >= 1e-9 && number <= 1e9;
    if (value && !is_good)
        refuse(reader, key, "is not a number above 0");
    return is_good ? number : otherwise;
}

static uint32_t side_of(struct reader *reader, const char *key, double number)
{
    if (number >= 1 && number <= IMAGE_MAX_TENSOR_SIDE)
        return (uint32_t)number;
    refuse(reader, key, "gives no size from 1 to 16384");
    return 1;
}

/* Either the shorter edge, or both sides. */
struct size {
    uint32_t edge, width, height;
};

static struct size read_size(struct reader *reader, const char *key, uint32_t usual, bool is_square)
{
    const json_t *value = member(reader->config, key);
    if (!value || json_is_number(value)) {
        uint32_t side = side_of(reader, key, value ? json_number_value(value) : usual);
        return is_square ? (struct size){0, side, side} : (struct size){.edge = side};
    }
    static const char *const bounds[] = {"longest_edge", "max_height", "max_width", "max_pixels"};
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        if (member(value, bounds[i]))
            refuse(reader, bounds[i], "cannot be followed, as it gives tensors of many sizes");
    if (member(value, "shortest_edge"))
        return (struct size){
            .edge = side_of(reader, key, json_number_value(member(value, "shortest_edge")))};
    bool is_pair = json_array_size(value) == 2;
    const json_t *height = is_pair ? json_array_get(value, 0) : member(value, "height");
    const json_t *width = is_pair ? json_array_get(value, 1) : member(value, "width");
    return (struct size){0, side_of(reader, key, json_number_value(width)),
                         side_of(reader, key, json_number_value(height))};
}

static uint32_t enlarge(struct reader *reader, uint32_t side, double share)
{
    return side_of(reader, "crop_pct", side / share);
}

/* Turns the file's size into what the image is resized to. `crop` changes only for ConvNeXt. */
static struct size apply_quirk(struct reader *reader, struct size size, struct size *crop)
{
    enum { CONVNEXT_STRETCHES_FROM = 384 };
    enum quirk quirk = reader->processor->quirk;
    if (quirk == QUIRK_CONVNEXT) {
        if (!size.edge)
            refuse(reader, "size", "lacks the shortest_edge that ConvNeXt's processor needs");
        if (crop->width)
            refuse(reader, "do_center_crop", "cannot be followed after ConvNeXt's own crop");
        *crop = (struct size){0, size.edge, size.edge};
        double share = read_factor(reader, "crop_pct", 0.875);
        return size.edge >= CONVNEXT_STRETCHES_FROM
                   ? *crop
                   : (struct size){.edge = enlarge(reader, size.edge, share)};
    }
    if (quirk == QUIRK_POOLFORMER) {
        double share = read_factor(reader, "crop_pct", 0.9);
        if (size.edge || size.width == size.height)
            return (struct size){.edge = enlarge(reader, MAX(size.edge, size.width), share)};
        return (struct size){0, enlarge(reader, size.width, share),
                             enlarge(reader, size.height, share)};
    }
    if (quirk == QUIRK_LEVIT && size.edge)
        size.edge = side_of(reader, "size", 256.0 / 224 * size.edge);
    return size;
}

static void read_geometry(struct reader *reader, struct image_recipe *recipe)
{
    const struct processor *processor = reader->processor;
    if (!read_flag(reader, "do_resize", true))
        refuse(reader, "do_resize", "is false, which gives tensors of many sizes");
    if (read_flag(reader, "do_pad", false))
        refuse(reader, "do_pad", "cannot be followed");
    struct size crop = {0};
    if (processor->quirk != QUIRK_SEGFORMER &&
        read_flag(reader, "do_center_crop", processor->crops))
        crop = read_size(reader, "crop_size", processor->crop_size, true);
    /* A class that crops nothing has a square for its default, however it reads a bare size. */
    bool has_square_default = !processor->crop_size && processor->quirk != QUIRK_CONVNEXT;
    bool is_square = read_flag(reader, "default_to_square", processor->is_square) ||
                     (has_square_default && !member(reader->config, "size"));
    struct size size = read_size(reader, "size", processor->size, is_square);
    size = apply_quirk(reader, size, &crop);
    if (crop.edge)
        refuse(reader, "crop_size", "needs a height and a width");
    if (size.edge && !crop.width)
        refuse(reader, "size", "gives only the shortest edge, and no crop follows");
    recipe->fit = size.edge ? IMAGE_CROP : IMAGE_STRETCH;
    recipe->resize_edge = size.edge;
    recipe->resize_width = crop.width ? size.width : 0;
    recipe->resize_height = crop.width ? size.height : 0;
    recipe->width = crop.width ? crop.width : size.width;
    recipe->height = crop.width ? crop.height : size.height;
}

static enum image_filter read_filter(struct reader *reader)
{
    static const enum image_filter by_pillows_number[] = {IMAGE_NEAREST, IMAGE_LANCZOS,
                                                          IMAGE_BILINEAR, IMAGE_BICUBIC};
    const json_t *value = member(reader->config, "resample");
    for (size_t i = 0; json_is_number(value) && i < COUNT_OF(by_pillows_number); i++)
        if (json_number_value(value) == (double)i)
            return by_pillows_number[i];
    if (value)
        refuse(reader, "resample", "is not 0 (nearest), 1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
    return reader->processor->filter;
}

static void read_channels(struct reader *reader, const char *key, float numbers[3])
{
    const json_t *value = member(reader->config, key);
    size_t count = json_array_size(value);
    for (size_t c = 0; value && c < 3; c++) {
        const json_t *item = count == 1 || count == 3 ? json_array_get(value, c % count) : value;
        if (json_is_number(item) && fabs(json_number_value(item)) <= 1e9)
            numbers[c] = (float)json_number_value(item);
        else
            refuse(reader, key, "is not a number, or one for each of 3 channels");
    }
}

static void read_values(struct reader *reader, struct wishes *wishes)
{
    enum quirk quirk = reader->processor->quirk;
    bool rescales = read_flag(reader, "do_rescale", true);
    double factor = rescales ? read_factor(reader, "rescale_factor", 1.0 / 255) : 1;
    bool has_offset =
        quirk == QUIRK_EFFICIENTNET && rescales && read_flag(reader, "rescale_offset", false);
    bool divides_again = quirk == QUIRK_EFFICIENTNET && read_flag(reader, "include_top", true);
    bool normalizes = quirk != QUIRK_MOBILEVIT && read_flag(reader, "do_normalize", true);

    struct statistics given = *reader->processor->statistics, used;
    read_channels(reader, "image_mean", given.mean);
    read_channels(reader, "image_std", given.std);
    for (size_t c = 0; c < 3; c++) {
        used.mean[c] = normalizes ? given.mean[c] : 0;
        used.std[c] = (normalizes ? given.std[c] : 1) * (divides_again ? given.std[c] : 1);
        if (used.std[c] == 0)
            refuse(reader, "image_std", "holds a 0");
    }
    float black = has_offset ? -1 : 0;
    wishes_set_values(wishes, black, black + (float)(255 * factor), used.mean, used.std);

    if (quirk == QUIRK_MOBILEVIT && read_flag(reader, "do_flip_channel_order", true))
        wishes->recipe.color = IMAGE_BGR;
}

bool hugging_face_read_processor(const json_t *config, struct wishes *wishes, struct error *err)
{
    struct reader reader = {config, find_processor(config, err), err, false};
    if (!reader.processor)
        return false;
    struct wishes read = *wishes;
    read_geometry(&reader, &read.recipe);
    read.recipe.filter = read_filter(&reader);
    read_values(&reader, &read);
    read.has_fit = true;
    if (!reader.has_failed)
        *wishes = read;
    return !reader.has_failed;
}

bool hugging_face_read_labels(json_t *config, struct labels *labels, struct region *memory,
                              struct error *err)
{
    json_t *by_index = json_object_get(config, "id2label"), *name;
    const char *key;
    uint64_t index;
    size_t count = 0;
    json_object_foreach (by_index, key, name) {
        if (!quantity_read_count(key, &index) || index >= LABELS_MAX_COUNT || !json_is_string(name))
            return error_set(err, ERROR_INVALID,
                             "\"id2label\" must map numbers to text, but does not at \"%.100s\"",
                             key);
        count = MAX(count, index + 1);
    }
    const char **names = labels_new_names(count, memory);
    if (!names)
        return error_no_memory(err);
    json_object_foreach (by_index, key, name) {
        quantity_read_count(key, &index);
        names[index] = region_strdup(memory, json_string_value(name));
        if (!names[index])
            return error_no_memory(err);
    }
    *labels = (struct labels){names, count};
    return true;
}

bool hugging_face_is_multi_label(const json_t *config)
{
    const char *type = json_string_value(json_object_get(config, "problem_type"));
    return type && strcmp(type, "multi_label_classification") == 0;
}
