#include "daemon/settings/model_json.h"

#include <string.h>

#include "daemon/util/json_keys.h"
#include "daemon/util/quantity.h"
#include "daemon/util/sample.h"
#include "daemon/vision/wishes_json.h"
#include "protocol/number_scan.h"

enum { MAX_COUNT = 1 << 20, MAX_GPU_NUMBER = 1023 };

struct reading {
    struct model_settings *settings;
    struct model *model; /* or NULL */
    struct error *err;
};

/* A list of these ends with {0}. */
struct key {
    const char *name;
    bool (*read)(const struct reading *reading, struct json_spot spot);
};

static void *allocate(const struct reading *reading, size_t count, size_t size)
{
    void *memory = region_new(&reading->settings->memory, count, size);
    if (!memory)
        error_no_memory(reading->err);
    return memory;
}

static bool read_object(const struct reading *reading, struct json_spot object,
                        const struct key *keys, const char *expected)
{
    if (!json_is_object(object.value))
        return json_spot_expect(object, expected, reading->err);
    JSON_FOR_EACH (member, object) {
        struct known_words words = {.spelling.typed = member.key};
        const struct key *key = keys;
        for (; key->name && strcmp(key->name, member.key) != 0; key++)
            known_words_add(&words, key->name);
        if (!key->name)
            return known_words_refuse(&words, member, "key", reading->err);
        if (!key->read(reading, member))
            return false;
    }
    return true;
}

static bool read_time(struct json_spot spot, uint64_t *time_ns, struct error *err)
{
    return (quantity_read_time(json_spot_string(spot), time_ns) && *time_ns > 0) ||
           json_spot_expect(spot, "a time above 0, such as \"250ms\", \"60s\" or \"10min\"", err);
}

/* Keys that stand on their own. */

static bool read_device(const struct reading *reading, struct json_spot spot)
{
    static const char numbered[] = "cuda:";
    struct model_settings *settings = reading->settings;
    const char *text = json_spot_string(spot);
    uint64_t gpu;
    settings->device = MODEL_DEVICE_AUTO;
    settings->gpu = -1;
    if (strncmp(text, numbered, strlen(numbered)) == 0 &&
        quantity_read_count(text + strlen(numbered), &gpu) && gpu <= MAX_GPU_NUMBER) {
        settings->device = MODEL_DEVICE_CUDA;
        settings->gpu = (int)gpu;
    } else if (strcmp(text, "cuda") == 0) {
        settings->device = MODEL_DEVICE_CUDA;
    } else if (strcmp(text, "cpu") == 0) {
        settings->device = MODEL_DEVICE_CPU;
    } else if (strcmp(text, "auto") != 0) {
        return json_spot_expect(spot, "\"auto\", \"cpu\", \"cuda\" or \"cuda:N\"", reading->err);
    }
    return true;
}

static bool read_precision(const struct reading *reading, struct json_spot spot)
{
    for (enum precision precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++) {
        if (strcmp(json_spot_string(spot), precision_name(precision)) == 0) {
            reading->settings->precision = precision;
            return true;
        }
    }
    return json_spot_expect(spot, "\"fp32\", \"tf32\" or \"fp16\"", reading->err);
}

static bool read_batch_rows(const struct reading *reading, struct json_spot spot)
{
    return json_spot_read_count(spot, MAX_COUNT, &reading->settings->max_batch_rows, reading->err);
}

static bool read_batch_delay(const struct reading *reading, struct json_spot spot)
{
    return quantity_read_time(json_spot_string(spot), &reading->settings->batch_delay_ns) ||
           json_spot_expect(spot, "a time such as \"500us\" or \"2ms\"", reading->err);
}

static bool read_queue_length(const struct reading *reading, struct json_spot spot)
{
    return json_spot_read_count(spot, MAX_COUNT, &reading->settings->max_queue_length,
                                reading->err);
}

static bool read_queue_wait(const struct reading *reading, struct json_spot spot)
{
    reading->settings->queue_policy.timeout_ns = 0;
    return read_time(spot, &reading->settings->max_queue_wait_ns, reading->err);
}

static bool read_idle_lifetime(const struct reading *reading, struct json_spot spot)
{
    return read_time(spot, &reading->settings->idle_lifetime_ns, reading->err);
}

static bool read_pinned(const struct reading *reading, struct json_spot spot)
{
    reading->settings->is_pinned = json_is_true(spot.value);
    return json_is_boolean(spot.value) || json_spot_expect(spot, "true or false", reading->err);
}

/* Only checks it: vision_load reads it again, over what the model's other files say. */
static bool read_image(const struct reading *reading, struct json_spot spot)
{
    return wishes_json_apply(spot, &WISHES_NONE, reading->err);
}

static bool read_latest(const struct reading *reading, struct json_spot spot)
{
    int count = 1;
    bool ok = json_spot_read_count(spot, MAX_COUNT, &count, reading->err);
    reading->settings->versions = (struct version_policy){.latest = (size_t)count};
    return ok;
}

static bool read_versions(const struct reading *reading, struct json_spot spot)
{
    static const struct key keys[] = {{"latest", read_latest}, {0}};
    struct version_policy *policy = &reading->settings->versions;
    if (strcmp(json_spot_string(spot), "all") == 0) {
        *policy = (struct version_policy){.latest = SIZE_MAX};
        return true;
    }
    if (json_array_size(spot.value) == 0)
        return read_object(reading, spot, keys, "\"all\", {\"latest\": 2} or a list like [1, 3]");

    int64_t *listed = allocate(reading, json_array_size(spot.value), sizeof *listed);
    if (!listed)
        return false;
    JSON_FOR_EACH (item, spot) {
        listed[item.index] = json_spot_whole_number(item);
        if (listed[item.index] < 1)
            return json_spot_expect(item, "a version's number, from 1 up", reading->err);
    }
    *policy = (struct version_policy){.listed = listed, .n_listed = json_array_size(spot.value)};
    return true;
}

/* Keys that speak of the model's inputs. */

/* The input that a member's key names. */
static const struct port *find_input(const struct reading *reading, struct json_spot member)
{
    const struct model_info *info = model_info(reading->model);
    struct known_words words = {.spelling.typed = member.key};
    for (const struct port *port = info->inputs; port < info->inputs + info->n_inputs; port++) {
        if (strcmp(port->name, member.key) == 0 ||
            (port->alias && strcmp(port->alias, member.key) == 0))
            return port;
        known_words_add(&words, port->name);
    }
    known_words_refuse(&words, member, "input", reading->err);
    return NULL;
}

static bool read_shape(struct json_spot spot, struct shape *shape, struct error *err)
{
    static const char expected[] = "a shape of up to 8 sizes, such as [1, 3, 224, 224]";
    if (!json_is_array(spot.value) || json_array_size(spot.value) > MAX_RANK)
        return json_spot_expect(spot, expected, err);
    shape->rank = (int)json_array_size(spot.value);
    JSON_FOR_EACH (size, spot) {
        shape->dims[size.index] = json_spot_whole_number(size);
        if (shape->dims[size.index] < 0)
            return json_spot_expect(size, "a size, which is a whole number from 0 up", err);
    }
    return shape_is_valid(shape) || json_spot_expect(spot, "a smaller shape", err);
}

static bool check_shape(const struct port *port, const struct shape *shape, struct error *err)
{
    return ports_shape_fits(&port->shape, shape) ||
           error_set(err, ERROR_INVALID,
                     "%s contradicts the model; write a shape like its %s, with any size "
                     "for a -1",
                     shape_text(shape).text, shape_text(&port->shape).text);
}

static bool check_run(struct model *model, const struct shape *shapes, struct error *err)
{
    const struct model_info *info = model_info(model);
    for (size_t i = 0; i < info->n_inputs; i++)
        if (!shape_is_valid(&shapes[i]))
            return error_set(err, ERROR_INVALID, "input \"%s\" varies as %s; add a shape for it",
                             info->inputs[i].name, shape_text(&info->inputs[i].shape).text);
    SCOPED(sample) sample = {0};
    if (sample_init_shaped(&sample, model, shapes, err))
        return true;
    error_prefix(err, "choose other shapes, as the model cannot run on these");
    return false;
}

static bool read_one_warm_up(const struct reading *reading, struct json_spot spot,
                             struct warm_up *warm_up)
{
    struct error *err = reading->err;
    if (!json_is_object(spot.value))
        return json_spot_expect(spot, "shapes by input, such as {\"x\": [8, 128]}", err);
    const struct model_info *info = reading->model ? model_info(reading->model) : NULL;
    struct shape *shapes = allocate(reading, info ? info->n_inputs : 0, sizeof *shapes);
    if (!shapes)
        return false;
    for (size_t i = 0; info && i < info->n_inputs; i++) {
        shapes[i] = info->inputs[i].shape;
        if (shapes[i].rank > 0 && shapes[i].dims[0] < 0)
            shapes[i].dims[0] = 1;
    }
    JSON_FOR_EACH (member, spot) {
        struct shape shape = {0};
        if (!read_shape(member, &shape, err))
            return false;
        if (!info)
            continue;
        const struct port *port = find_input(reading, member);
        if (!port)
            return false;
        if (!check_shape(port, &shape, err))
            return json_spot_blame(member, err);
        shapes[port - info->inputs] = shape;
    }
    warm_up->shapes = shapes;
    return !info || check_run(reading->model, shapes, err) || json_spot_blame(spot, err);
}

static bool read_warm_ups(const struct reading *reading, struct json_spot spot)
{
    if (!json_is_array(spot.value))
        return json_spot_expect(spot, "a list such as [{\"x\": [8, 128]}]", reading->err);
    struct warm_up *warm_ups = allocate(reading, json_array_size(spot.value), sizeof *warm_ups);
    if (!warm_ups)
        return false;
    JSON_FOR_EACH (item, spot)
        if (!read_one_warm_up(reading, item, &warm_ups[item.index]))
            return false;
    if (reading->model) {
        reading->settings->warm_ups = warm_ups;
        reading->settings->n_warm_ups = json_array_size(spot.value);
    }
    return true;
}

static bool read_pad_axis(const struct reading *reading, struct json_spot spot)
{
    return json_spot_read_count(spot, MAX_RANK - 1, &reading->settings->padding.axis, reading->err);
}

static bool read_pad_fill(const struct reading *reading, struct json_spot spot)
{
    return json_object_size(spot.value) > 0 ||
           json_spot_expect(spot, "a value by input, such as {\"input_ids\": 0}", reading->err);
}

static bool fit_fill(struct json_spot member, const struct port *port, int axis,
                     struct padded_input *input, struct error *err)
{
    if (port->shape.rank <= axis || port->shape.dims[axis] >= 0)
        return error_set(err, ERROR_INVALID,
                         "its shape is %s, so axis %d does not vary; pad an axis that shows -1, "
                         "or leave this input out",
                         shape_text(&port->shape).text, axis);
    const char *text = json_spot_text(member), *end = text + strlen(text);
    input->is_padded = number_scanner_for(port->dtype)(text, end, input->fill) != NULL;
    if (!input->is_padded)
        number_scan_explain(text, end, port->dtype, err);
    return input->is_padded;
}

static bool fit_padding(const struct reading *reading, struct json_spot fill)
{
    const struct model_info *info = model_info(reading->model);
    struct padding *padding = &reading->settings->padding;
    struct padded_input *inputs = allocate(reading, info->n_inputs, sizeof *inputs);
    if (!inputs)
        return false;
    JSON_FOR_EACH (member, fill) {
        const struct port *port = find_input(reading, member);
        if (!port)
            return false;
        if (!fit_fill(member, port, padding->axis, &inputs[port - info->inputs], reading->err))
            return json_spot_blame(member, reading->err);
    }
    padding->inputs = inputs;
    return true;
}

static bool read_pad(const struct reading *reading, struct json_spot spot)
{
    static const struct key keys[] = {{"axis", read_pad_axis}, {"fill", read_pad_fill}, {0}};
    static const char expected[] = "both keys, as in {\"axis\": 1, \"fill\": {\"input_ids\": 0}}";
    if (!read_object(reading, spot, keys, expected))
        return false;
    if (json_object_size(spot.value) != COUNT_OF(keys) - 1)
        return json_spot_expect(spot, expected, reading->err);
    JSON_FOR_EACH (member, spot)
        if (reading->model && strcmp(member.key, "fill") == 0)
            return fit_padding(reading, member);
    return true;
}

bool model_json_apply(const struct json_file *file, struct model *model,
                      struct model_settings *settings, struct error *err)
{
    static const struct key keys[] = {
        {"device", read_device},
        {"precision", read_precision},
        {"max_batch_rows", read_batch_rows},
        {"batch_delay", read_batch_delay},
        {"max_queue_length", read_queue_length},
        {"max_queue_wait", read_queue_wait},
        {"pad", read_pad},
        {"warm_up", read_warm_ups},
        {"image", read_image},
        {"versions", read_versions},
        {"pinned", read_pinned},
        {"idle_lifetime", read_idle_lifetime},
        {0},
    };
    return !file->root || read_object(&(struct reading){settings, model, err}, json_file_root(file),
                                      keys, "an object such as {\"max_batch_rows\": 8}");
}
