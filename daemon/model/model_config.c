#include "daemon/model/model_config.h"

#include <string.h>

#include "base/clock.h"
#include "daemon/settings/triton_schema.h"
#include "daemon/settings/triton_types.h"
#include "daemon/util/message_writer.h"

/* The names and numbers are those of Triton's ModelConfig. */
#define FIELD(name, number) ((struct message_field){name, number})
#define ITEM(number) FIELD(NULL, number)

static bool is_colour_count(int64_t size)
{
    return size == 1 || size == 3;
}

/* Triton's image client refuses an input that has no format. */
static enum image_format guess_format(const struct port *port)
{
    const struct shape *shape = &port->shape;
    if (shape->rank != 4 || !(dtype_is_float(port->dtype) || dtype_is_byte_integer(port->dtype)))
        return IMAGE_FORMAT_NONE;
    bool is_first = is_colour_count(shape->dims[1]), is_last = is_colour_count(shape->dims[3]);
    return is_first == is_last ? IMAGE_FORMAT_NONE
           : is_first          ? IMAGE_FORMAT_NCHW
                               : IMAGE_FORMAT_NHWC;
}

int model_config_max_batch_size(const struct version *version)
{
    const struct ports *ports = &version->ports;
    if (ports->input_terms && !ports->has_implied_batch)
        return ports->max_batch_size;
    bool is_ragged = !version->info->unmerged_reason && !version->info->has_plain_rows;
    if (version->first_size == -1 && !is_ragged)
        return version->settings.max_batch_rows;
    return version->first_size == 1 && guess_format(&ports->inputs[0]) != IMAGE_FORMAT_NONE;
}

/* perf_analyzer cannot send an input that is nothing but a batch, unless it is given the shape. */
static bool has_bare_batch(const struct ports *ports)
{
    for (size_t i = 0; !ports->input_terms && i < ports->n_inputs; i++)
        if (ports->inputs[i].shape.rank == 1)
            return true;
    return false;
}

static void put_shape(const struct message_writer *writer, struct message_field field,
                      const struct shape *shape, bool is_batched)
{
    if (shape->rank == RANK_UNKNOWN)
        message_put_integers(writer, field, &(int64_t){-1}, 1);
    else
        message_put_integers(writer, field, shape->dims + is_batched,
                             (size_t)(shape->rank - is_batched));
}

static void put_reshape(const struct message_writer *writer, const struct port_terms *terms,
                        bool is_batched)
{
    if (!terms->is_reshaped)
        return;
    size_t start = message_begin(writer, FIELD("reshape", 5));
    put_shape(writer, FIELD("shape", 1), &terms->inner_shape, is_batched);
    message_end(writer, start);
}

static void put_name_and_type(const struct message_writer *writer, const struct port *port)
{
    int type = triton_type_of(port->dtype);
    message_put_text(writer, FIELD("name", 1), port->name);
    message_put_enum(writer, FIELD("data_type", 2), type, TRITON_TYPE_NAMES[type]);
}

static void put_inputs(const struct message_writer *writer, const struct ports *ports,
                       bool is_batched)
{
    message_begin_list(writer, "input");
    for (const struct port *port = ports->inputs; port < ports->inputs + ports->n_inputs; port++) {
        struct port_terms terms = ports_input_terms(ports, port);
        enum image_format format = terms.format || !is_batched ? terms.format : guess_format(port);
        size_t start = message_begin(writer, ITEM(5));
        put_name_and_type(writer, port);
        message_put_enum(writer, FIELD("format", 3), (int)format, TRITON_FORMAT_NAMES[format]);
        put_shape(writer, FIELD("dims", 4), &port->shape, is_batched);
        put_reshape(writer, &terms, is_batched);
        message_put_bool(writer, FIELD("is_shape_tensor", 6), false);
        message_put_bool(writer, FIELD("allow_ragged_batch", 7), false);
        message_put_bool(writer, FIELD("optional", 8), terms.is_optional);
        message_end(writer, start);
    }
    message_end_list(writer);
}

static void put_outputs(const struct message_writer *writer, const struct ports *ports,
                        bool is_batched)
{
    message_begin_list(writer, "output");
    for (size_t i = 0; i < ports->n_outputs; i++) {
        const struct port *port = &ports->outputs[i];
        struct port_terms terms = ports_output_terms(ports, port);
        size_t start = message_begin(writer, ITEM(6));
        put_name_and_type(writer, port);
        put_shape(writer, FIELD("dims", 3), &port->shape, is_batched);
        message_put_text(writer, FIELD("label_filename", 4),
                         terms.label_filename ? terms.label_filename : "");
        put_reshape(writer, &terms, is_batched);
        message_put_bool(writer, FIELD("is_shape_tensor", 6), false);
        message_end(writer, start);
    }
    message_end_list(writer);
}

static void put_version_policy(const struct message_writer *writer,
                               const struct version_policy *policy)
{
    size_t start = message_begin(writer, FIELD("version_policy", 3)), choice;
    if (policy->n_listed) {
        choice = message_begin(writer, FIELD("specific", 3));
        message_put_integers(writer, FIELD("versions", 1), policy->listed, policy->n_listed);
    } else if (policy->latest == SIZE_MAX) {
        choice = message_begin(writer, FIELD("all", 2));
    } else {
        choice = message_begin(writer, FIELD("latest", 1));
        message_put_integer(writer, FIELD("num_versions", 1), (int64_t)policy->latest);
    }
    message_end(writer, choice);
    message_end(writer, start);
}

static void put_instances(const struct message_writer *writer, const struct version *version)
{
    message_begin_list(writer, "instance_group");
    if (version->model) { /* an ensemble has no group */
        bool is_on_gpu = version->is_on_gpu;
        int64_t gpu = version->settings.gpu;
        size_t start = message_begin(writer, ITEM(7));
        message_put_text(writer, FIELD("name", 1), version->name);
        message_put_integer(writer, FIELD("count", 2), 1);
        message_put_integers(writer, FIELD("gpus", 3), &gpu, is_on_gpu && gpu >= 0);
        message_put_enum(writer, FIELD("kind", 4), is_on_gpu ? TRITON_KIND_GPU : TRITON_KIND_CPU,
                         is_on_gpu ? "KIND_GPU" : "KIND_CPU");
        message_end(writer, start);
    }
    message_end_list(writer);
}

static void put_queue_policy(const struct message_writer *writer,
                             const struct model_settings *settings)
{
    const struct queue_policy *policy = &settings->queue_policy;
    uint64_t wait_ns = policy->timeout_ns ? policy->timeout_ns : settings->max_queue_wait_ns;
    size_t start = message_begin(writer, FIELD("default_queue_policy", 6));
    message_put_enum(writer, FIELD("timeout_action", 1), policy->delays_the_late,
                     policy->delays_the_late ? "DELAY" : "REJECT");
    message_put_integer(writer, FIELD("default_timeout_microseconds", 2),
                        wait_ns == UINT64_MAX ? 0 : (int64_t)(wait_ns / NS_PER_US));
    message_put_bool(writer, FIELD("allow_timeout_override", 3), !policy->ignores_timeouts);
    message_put_integer(writer, FIELD("max_queue_size", 4), settings->max_queue_length);
    message_end(writer, start);
}

static void put_batching(const struct message_writer *writer, const struct model_settings *settings)
{
    size_t start = message_begin(writer, FIELD("dynamic_batching", 11));
    message_put_integers(writer, FIELD("preferred_batch_size", 1), settings->preferred_rows,
                         settings->n_preferred_rows);
    message_put_integer(writer, FIELD("max_queue_delay_microseconds", 2),
                        (int64_t)(settings->batch_delay_ns / NS_PER_US));
    message_put_bool(writer, FIELD("preserve_ordering", 3), false);
    message_put_integer(writer, FIELD("priority_levels", 4), (int64_t)settings->priority_levels);
    message_put_integer(writer, FIELD("default_priority_level", 5),
                        (int64_t)settings->default_priority);
    put_queue_policy(writer, settings);
    message_end(writer, start);
}

static void put_links(const struct message_writer *writer, struct message_field field,
                      const struct step_link *links, size_t count)
{
    message_begin_map(writer, field.name);
    for (size_t i = 0; i < count; i++)
        message_put_text_entry(writer, field.number, links[i].port, links[i].tensor);
    message_end_map(writer);
}

static void put_steps(const struct message_writer *writer, const struct model_settings *settings)
{
    size_t scheduling = message_begin(writer, FIELD("ensemble_scheduling", 15));
    message_begin_list(writer, "step");
    for (size_t i = 0; i < settings->n_steps; i++) {
        const struct ensemble_step *step = &settings->steps[i];
        size_t start = message_begin(writer, ITEM(1));
        message_put_text(writer, FIELD("model_name", 1), step->model_name);
        message_put_integer(writer, FIELD("model_version", 2), step->model_version);
        put_links(writer, FIELD("input_map", 3), step->inputs, step->n_inputs);
        put_links(writer, FIELD("output_map", 4), step->outputs, step->n_outputs);
        message_end(writer, start);
    }
    message_end_list(writer);
    message_end(writer, scheduling);
}

/* What Triton calls a format. */
struct format_names {
    const char *platform, *backend, *filename;
};

static struct format_names name_format(const struct version *version)
{
    if (!version->model)
        return (struct format_names){version_platform(version), "", ""};
    if (strcmp(version->info->format, "onnx") == 0)
        return (struct format_names){"onnxruntime_onnx", "onnxruntime", "model.onnx"};
    return (struct format_names){version_platform(version), "tflite", "model.tflite"};
}

static void put_config(const struct message_writer *writer, const struct version *version)
{
    const struct model_settings *settings = &version->settings;
    int max_batch_size = has_bare_batch(&version->ports) ? 0 : model_config_max_batch_size(version);
    struct format_names format = name_format(version);
    message_put_text(writer, FIELD("name", 1), version->name);
    message_put_text(writer, FIELD("platform", 2), format.platform);
    message_put_text(writer, FIELD("backend", 17), format.backend);
    put_version_policy(writer, &settings->versions);
    message_put_integer(writer, FIELD("max_batch_size", 4), max_batch_size);
    put_inputs(writer, &version->ports, max_batch_size > 0);
    put_outputs(writer, &version->ports, max_batch_size > 0);
    put_instances(writer, version);
    message_put_text(writer, FIELD("default_model_filename", 8),
                     settings->model_filename ? settings->model_filename : format.filename);
    /* perf_analyzer picks its mode by which of these is present. */
    if (settings->n_steps)
        put_steps(writer, settings);
    else if (max_batch_size > 0 && settings->max_batch_rows > 1 && !version->info->unmerged_reason)
        put_batching(writer, settings);
}

void model_config_print_json(const struct version *version, struct buffer *out)
{
    buffer_puts(out, "{");
    put_config(&(struct message_writer){out, .is_json = true}, version);
    buffer_puts(out, "}");
}

void model_config_encode(const struct version *version, struct buffer *out)
{
    put_config(&(struct message_writer){out, .is_json = false}, version);
}
