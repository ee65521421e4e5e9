/* daemon/settings/triton_warm_up.c: the samples of model_warmup. */
#include <inttypes.h>
#include <unistd.h>

#include "base/blob.h"
#include "daemon/settings/triton_parts.h"
#include "daemon/settings/triton_types.h"
#include "daemon/util/sample.h"

/* Nothing here gets warmer after a few runs, and the loader has other models to see to. */
enum { MAX_REPEATS = 4 };

/* The inputs that a sample may name. */
struct inputs {
    struct port_map served;
    struct name_map listed; /* these include optional ones that the engine lacks */
};

static bool inputs_init(struct inputs *inputs, const struct translation *t)
{
    const struct ports *ports = &t->settings->ports;
    PROTO_FOR_EACH (input, t->root, "input")
        if (!name_map_put(&inputs->listed, proto_string(input, "name"), (void *)input))
            return error_no_memory(t->err);
    return port_map_init(&inputs->served, ports->inputs, ports->n_inputs, t->err);
}

static void inputs_clear(struct inputs *inputs)
{
    port_map_clear(&inputs->served);
    name_map_clear(&inputs->listed);
}

static bool check_file(const struct warm_up_data *data, struct error *err)
{
    uint64_t size_bytes;
    int fd = blob_open(data->path, &size_bytes, err);
    if (fd < 0) {
        error_prefix(err, "%s", data->path);
        return false;
    }
    close(fd);
    return size_bytes >= data->file_bytes ||
           error_set(err, ERROR_INVALID,
                     "%s has %" PRIu64 " bytes, but dims and data_type take %zu; save the bare "
                     "elements of one item of the batch",
                     data->path, size_bytes, data->file_bytes);
}

static bool read_data(const struct translation *t, const struct proto_field *value,
                      size_t item_bytes, struct warm_up_data *data)
{
    const struct proto_field *file = proto_find(value, "input_data_file");
    *data = (struct warm_up_data){.is_zero = proto_find(value, "zero_data") != NULL};
    if (!file)
        return data->is_zero || proto_find(value, "random_data") ||
               proto_refuse(value, t->err, ERROR_INVALID,
                            "add zero_data: true, random_data: true or an input_data_file");
    data->file_bytes = item_bytes;
    data->path = triton_side_path(t->config, file, &t->settings->memory, t->err);
    return data->path && (check_file(data, t->err) || triton_blame_file(file, t->err));
}

static bool read_input(const struct translation *t, const struct inputs *inputs,
                       const struct proto_field *entry, int64_t batch, struct shape *shapes,
                       struct warm_up_data *data)
{
    const struct ports *ports = &t->settings->ports;
    const char *name = proto_string(entry, "key");
    const struct port *port = port_map_get(&inputs->served, name);
    if (!port) /* an optional one that the engine lacks is left out */
        return name_map_get(&inputs->listed, name) ||
               triton_refuse_name(entry, name, &inputs->served, "input", t->err);
    const struct proto_field *value = proto_find(entry, "value");
    int type = (int)proto_integer(value, "data_type");
    if (!value || (type && triton_type_to_dtype(type) != port->dtype))
        return proto_refuse(entry, t->err, ERROR_INVALID,
                            "\"%.200s\" needs a value with data_type: %s", port->name,
                            TRITON_TYPE_NAMES[triton_type_of(port->dtype)]);

    size_t index = ports_input_terms(ports, port).index;
    struct shape *shape = &shapes[index];
    if (!triton_read_shape(value, "dims", batch, shape, t->err))
        return false;
    if (!shape_is_valid(shape))
        return proto_refuse(value, t->err, ERROR_INVALID, "write a size in place of each -1");
    size_t item_bytes = shape_span(shape, batch != 0, shape->rank) * dtype_size(port->dtype);
    return (ports_take_input(ports, port, shape, t->err) || proto_blame(value, t->err)) &&
           read_data(t, value, item_bytes, &data[index]);
}

static bool check_run(const struct translation *t, const struct warm_up *warm_up)
{
    const struct model_info *info = model_info(t->model);
    bool reads_files = false;
    for (size_t i = 0; i < info->n_inputs; i++) {
        if (warm_up->shapes[i].rank == RANK_UNKNOWN)
            return error_set(t->err, ERROR_INVALID, "input \"%.200s\" is missing; add it to inputs",
                             info->inputs[i].name);
        reads_files |= warm_up->data[i].path != NULL;
    }
    /* A file's values may decide shapes, so only the run itself can tell. */
    SCOPED(sample) sample = {0};
    if (reads_files || sample_init_unfilled(&sample, t->model, warm_up->shapes, t->err))
        return true;
    error_prefix(t->err, "choose other dims, as the model cannot run on these");
    return false;
}

static bool read_sample(const struct translation *t, const struct inputs *inputs,
                        const struct proto_field *field, struct warm_up *warm_up)
{
    const struct ports *ports = &t->settings->ports;
    int64_t batch = MAX(proto_integer(field, "batch_size"), 1);
    if (ports->max_batch_size && batch > ports->max_batch_size)
        return proto_refuse(proto_find(field, "batch_size"), t->err, ERROR_INVALID,
                            "expected at most max_batch_size, which is %d", ports->max_batch_size);
    if (!ports_have_batch(ports))
        batch = 0;

    struct shape *shapes = translation_allocate(t, ports->n_inputs, sizeof *shapes);
    struct warm_up_data *data = translation_allocate(t, ports->n_inputs, sizeof *data);
    if (!shapes || !data)
        return false;
    for (size_t i = 0; i < ports->n_inputs; i++)
        shapes[i].rank = RANK_UNKNOWN;
    PROTO_FOR_EACH (entry, field, "inputs")
        if (!read_input(t, inputs, entry, batch, shapes, data))
            return false;
    int64_t count = MAX(proto_integer(field, "count"), 1);
    *warm_up = (struct warm_up){shapes, data, .repeats = (int)MIN(count - 1, MAX_REPEATS),
                                .place = translation_copy(t, proto_place(field).text)};
    return warm_up->place && (check_run(t, warm_up) || proto_blame(field, t->err));
}

bool triton_translate_warm_ups(const struct translation *t)
{
    struct warm_up *warm_ups =
        translation_allocate(t, proto_count(t->root, "model_warmup"), sizeof *warm_ups);
    SCOPED(inputs) inputs = {0};
    if (!warm_ups || !inputs_init(&inputs, t))
        return false;
    t->settings->warm_ups = warm_ups;
    PROTO_FOR_EACH (field, t->root, "model_warmup") {
        if (!read_sample(t, &inputs, field, &warm_ups[t->settings->n_warm_ups]))
            return false;
        t->settings->n_warm_ups++;
    }
    return true;
}
