#include "daemon/settings/model_json.h"

#include <string.h>

#include "daemon/settings/flags.h"
#include "daemon/util/port_map.h"
#include "daemon/util/quantity.h"
#include "daemon/util/sample.h"
#include "daemon/vision/wishes_json.h"
#include "protocol/number_scan.h"

/* No more would stay bound, and each costs a shape for every input. */
enum { MAX_WARM_UPS = 64 };

struct reader {
    struct model_settings *settings;
    struct model *model;           /* or NULL */
    const struct port_map *inputs; /* the model's */
    struct error *err;
};

/* A list of these ends with {0}. */
struct key {
    const char *name;
    bool (*read)(const struct reader *reader, struct json_spot spot);
};

static void *allocate(const struct reader *reader, size_t count, size_t size)
{
    void *memory = region_new(&reader->settings->memory, count, size);
    if (!memory)
        error_no_memory(reader->err);
    return memory;
}

static bool read_object(const struct reader *reader, struct json_spot object,
                        const struct key *keys, const char *expected)
{
    if (!json_is_object(object.value))
        return json_spot_expect(object, expected, reader->err);
    JSON_FOR_EACH (member, object) {
        struct known_words words = {.spelling.typed = member.key};
        const struct key *key = keys;
        for (; key->name && strcmp(key->name, member.key) != 0; key++)
            known_words_add(&words, key->name);
        if (!key->name)
            return json_spot_refuse_word(member, &words, "key", reader->err);
        if (!key->read(reader, member))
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

static bool read_device(const struct reader *reader, struct json_spot spot)
{
    struct device_setting device;
    if (!flag_read_device(json_spot_string(spot), &device))
        return json_spot_expect(spot, "\"auto\", \"cpu\", \"cuda\" or \"cuda:N\"", reader->err);
    reader->settings->device = device.choice;
    reader->settings->gpu = device.gpu;
    return true;
}

static bool read_precision(const struct reader *reader, struct json_spot spot)
{
    for (enum precision precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++) {
        if (strcmp(json_spot_string(spot), precision_name(precision)) == 0) {
            reader->settings->precision = precision;
            return true;
        }
    }
    return json_spot_expect(spot, "\"fp32\", \"tf32\" or \"fp16\"", reader->err);
}

static bool read_batch_rows(const struct reader *reader, struct json_spot spot)
{
    return json_spot_read_count(spot, SETTINGS_MAX_COUNT, &reader->settings->max_batch_rows,
                                reader->err);
}

static bool read_batch_delay(const struct reader *reader, struct json_spot spot)
{
    return quantity_read_time(json_spot_string(spot), &reader->settings->batch_delay_ns) ||
           json_spot_expect(spot, "a time such as \"500us\" or \"2ms\"", reader->err);
}

static bool read_queue_length(const struct reader *reader, struct json_spot spot)
{
    return json_spot_read_count(spot, SETTINGS_MAX_COUNT, &reader->settings->max_queue_length,
                                reader->err);
}

static bool read_queue_wait(const struct reader *reader, struct json_spot spot)
{
    reader->settings->queue_policy.timeout_ns = 0;
    return read_time(spot, &reader->settings->max_queue_wait_ns, reader->err);
}

static bool read_idle_lifetime(const struct reader *reader, struct json_spot spot)
{
    return read_time(spot, &reader->settings->idle_lifetime_ns, reader->err);
}

static bool read_pinned(const struct reader *reader, struct json_spot spot)
{
    reader->settings->is_pinned = json_is_true(spot.value);
    return json_is_boolean(spot.value) || json_spot_expect(spot, "true or false", reader->err);
}

/* Only checks it: vision_load reads it again, over what the model's other files say. */
static bool read_image(const struct reader *reader, struct json_spot spot)
{
    return wishes_json_apply(spot, &WISHES_NONE, reader->err);
}

static bool read_latest(const struct reader *reader, struct json_spot spot)
{
    int count = 1;
    bool ok = json_spot_read_count(spot, SETTINGS_MAX_COUNT, &count, reader->err);
    reader->settings->versions = (struct version_policy){.latest = (size_t)count};
    return ok;
}

static bool read_versions(const struct reader *reader, struct json_spot spot)
{
    static const struct key keys[] = {{"latest", read_latest}, {0}};
    struct version_policy *policy = &reader->settings->versions;
    if (strcmp(json_spot_string(spot), "all") == 0) {
        *policy = (struct version_policy){.latest = SIZE_MAX};
        return true;
    }
    if (json_array_size(spot.value) == 0)
        return read_object(reader, spot, keys, "\"all\", {\"latest\": 2} or a list like [1, 3]");

    int64_t *listed = allocate(reader, json_array_size(spot.value), sizeof *listed);
    if (!listed)
        return false;
    JSON_FOR_EACH (item, spot) {
        listed[item.index] = json_spot_whole_number(item);
        if (listed[item.index] < 1)
            return json_spot_expect(item, "a version's number, from 1 up", reader->err);
    }
    *policy = (struct version_policy){.listed = listed, .n_listed = json_array_size(spot.value)};
    return true;
}

/* Keys that speak of the model's inputs. */

/* The input that a member's key names. */
static const struct port *find_input(const struct reader *reader, struct json_spot member)
{
    const struct port *port = port_map_get(reader->inputs, member.key);
    if (!port) {
        port_map_explain(reader->inputs, member.key, "input", reader->err);
        json_spot_blame(member, reader->err);
    }
    return port;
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
    if (sample_init_unfilled(&sample, model, shapes, err))
        return true;
    error_prefix(err, "choose other shapes, as the model cannot run on these");
    return false;
}

static bool read_one_warm_up(const struct reader *reader, struct json_spot spot,
                             struct warm_up *warm_up)
{
    struct error *err = reader->err;
    if (!json_is_object(spot.value))
        return json_spot_expect(spot, "shapes by input, such as {\"x\": [8, 128]}", err);
    const struct model_info *info = reader->model ? model_info(reader->model) : NULL;
    struct shape *shapes = allocate(reader, info ? info->n_inputs : 0, sizeof *shapes);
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
        const struct port *port = find_input(reader, member);
        if (!port)
            return false;
        if (!check_shape(port, &shape, err))
            return json_spot_blame(member, err);
        shapes[port - info->inputs] = shape;
    }
    warm_up->shapes = shapes;
    return !info || check_run(reader->model, shapes, err) || json_spot_blame(spot, err);
}

static bool read_warm_ups(const struct reader *reader, struct json_spot spot)
{
    if (!json_is_array(spot.value))
        return json_spot_expect(spot, "a list such as [{\"x\": [8, 128]}]", reader->err);
    if (json_array_size(spot.value) > MAX_WARM_UPS) {
        error_record(reader->err, ERROR_TOO_LARGE,
                     "a model has at most %d warm-ups; keep the shapes that are asked for most",
                     MAX_WARM_UPS);
        return json_spot_blame(spot, reader->err);
    }
    struct warm_up *warm_ups = allocate(reader, json_array_size(spot.value), sizeof *warm_ups);
    if (!warm_ups)
        return false;
    JSON_FOR_EACH (item, spot)
        if (!read_one_warm_up(reader, item, &warm_ups[item.index]))
            return false;
    if (reader->model) {
        reader->settings->warm_ups = warm_ups;
        reader->settings->n_warm_ups = json_array_size(spot.value);
    }
    return true;
}

static bool read_pad_axis(const struct reader *reader, struct json_spot spot)
{
    return json_spot_read_count(spot, MAX_RANK - 1, &reader->settings->padding.axis, reader->err);
}

static bool read_pad_fill(const struct reader *reader, struct json_spot spot)
{
    return json_object_size(spot.value) > 0 ||
           json_spot_expect(spot, "a value by input, such as {\"input_ids\": 0}", reader->err);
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

static bool fit_padding(const struct reader *reader, struct json_spot fill)
{
    const struct model_info *info = model_info(reader->model);
    struct padding *padding = &reader->settings->padding;
    struct padded_input *inputs = allocate(reader, info->n_inputs, sizeof *inputs);
    if (!inputs)
        return false;
    JSON_FOR_EACH (member, fill) {
        const struct port *port = find_input(reader, member);
        if (!port)
            return false;
        if (!fit_fill(member, port, padding->axis, &inputs[port - info->inputs], reader->err))
            return json_spot_blame(member, reader->err);
    }
    padding->inputs = inputs;
    return true;
}

static bool read_pad(const struct reader *reader, struct json_spot spot)
{
    static const struct key keys[] = {{"axis", read_pad_axis}, {"fill", read_pad_fill}, {0}};
    static const char expected[] = "both keys, as in {\"axis\": 1, \"fill\": {\"input_ids\": 0}}";
    if (!read_object(reader, spot, keys, expected))
        return false;
    if (json_object_size(spot.value) != COUNT_OF(keys) - 1)
        return json_spot_expect(spot, expected, reader->err);
    JSON_FOR_EACH (member, spot)
        if (reader->model && strcmp(member.key, "fill") == 0)
            return fit_padding(reader, member);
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
    if (!file->root)
        return true;
    SCOPED(port_map) inputs = {0};
    const struct model_info *info = model ? model_info(model) : NULL;
    if (info && !port_map_init(&inputs, info->inputs, info->n_inputs, err))
        return false;
    return read_object(&(struct reader){settings, model, &inputs, err}, json_file_root(file), keys,
                       "an object such as {\"max_batch_rows\": 8}");
}
