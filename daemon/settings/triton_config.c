#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/name_map.h"
#include "daemon/settings/triton_parts.h"
#include "daemon/settings/triton_schema.h"
#include "daemon/util/proto_json.h"
#include "daemon/util/proto_text.h"
#include "daemon/util/text_file.h"

/* Reading. */

/* A load call may bring the configuration, and its client must not reach the host's other files. */
static bool check_stays_inside(const struct proto_field *field, struct error *err)
{
    bool leaves = field->text[0] == '/';
    for (const char *part = field->text; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        leaves |= length == 2 && strncmp(part, "..", length) == 0;
        part += length;
    }
    return !leaves || proto_refuse(field, err, ERROR_INVALID,
                                   "\"%.200s\" leads out of the model's folder; put the file, or a "
                                   "link to it, inside",
                                   field->text);
}

const char *triton_side_path(const struct triton_config *config, const struct proto_field *field,
                             struct region *memory, struct error *err)
{
    if (!check_stays_inside(field, err))
        return NULL;
    SCOPED(buffer) path = {0};
    buffer_printf(&path, "%s/%s%s", config->folder,
                  strcmp(field->name, "input_data_file") == 0 ? "warmup/" : "", field->text);
    const char *copy = path.failed ? NULL : region_strdup(memory, path.data);
    if (!copy)
        error_no_memory(err);
    return copy;
}

bool triton_blame_file(const struct proto_field *field, struct error *err)
{
    if (err->code == ERROR_NOT_FOUND)
        err->code = ERROR_INVALID;
    return proto_blame(field, err);
}

static bool note_side_file(struct triton_config *config, const struct proto_field *field,
                           struct error *err)
{
    if (!field || !field->text[0])
        return true;
    SCOPED(region) scratch = {0};
    const char *path = triton_side_path(config, field, &scratch, err);
    return path && text_list_append(&config->side_files, path, &config->memory, err);
}

static bool note_side_files(struct triton_config *config, const struct proto_field *root,
                            struct error *err)
{
    PROTO_FOR_EACH (output, root, "output")
        if (!note_side_file(config, proto_find(output, "label_filename"), err))
            return false;
    PROTO_FOR_EACH (sample, root, "model_warmup")
        PROTO_FOR_EACH (entry, sample, "inputs")
            if (!note_side_file(config, proto_find(proto_find(entry, "value"), "input_data_file"),
                                err))
                return false;
    text_list_sort_unique(&config->side_files);
    return true;
}

static bool note_ignored(struct triton_config *config, const struct proto_field *root,
                         struct error *err)
{
    SCOPED(buffer) names = {0}, remark = {0};
    triton_list_ignored(root, &names);
    const char *name = proto_string(root, "name"), *slash = strrchr(config->folder, '/');
    if (name[0] && strcmp(name, slash ? slash + 1 : config->folder) != 0)
        buffer_printf(&names, "%sname (the folder's counts)", names.size ? ", " : "");
    if (names.failed)
        return error_no_memory(err);
    if (names.size == 0)
        return true;
    buffer_printf(&remark, "%s: ignoring what changes no answer: %s", root->path, names.data);
    config->remark = remark.failed ? NULL : region_strdup(&config->memory, remark.data);
    return config->remark || error_no_memory(err);
}

static bool accept_tree(struct triton_config *config, struct proto_field *root, const char *folder,
                        struct error *err)
{
    config->folder = folder;
    if (!root || !triton_check_backend(root, err) ||
        !proto_schema_check(root, TRITON_CONFIG_RULES, err) || !triton_check_support(root, err) ||
        !note_side_files(config, root, err) || !note_ignored(config, root, err))
        return false;
    config->root = root;
    return true;
}

bool triton_config_read(struct triton_config *config, const char *path, const char *folder,
                        struct error *err)
{
    const char *text = text_file_read(path, &config->memory, err);
    return text &&
           accept_tree(config, proto_text_parse(text, path, &config->memory, err), folder, err);
}

bool triton_config_read_json(struct triton_config *config, const char *json, const char *folder,
                             struct error *err)
{
    struct proto_field *root =
        proto_json_parse(json, "the config parameter", TRITON_CONFIG_RULES, &config->memory, err);
    return accept_tree(config, root, folder, err);
}

void triton_config_clear(struct triton_config *config)
{
    region_clear(&config->memory);
}

/* Translating. */

void *translation_allocate(const struct translation *t, size_t count, size_t size)
{
    void *memory = region_new(&t->settings->memory, count, size);
    if (!memory)
        error_no_memory(t->err);
    return memory;
}

const char *translation_copy(const struct translation *t, const char *text)
{
    const char *copy = region_strdup(&t->settings->memory, text);
    if (!copy)
        error_no_memory(t->err);
    return copy;
}

static int compare_integers(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

/* Gives them in ascending order. */
static bool read_positives(const struct translation *t, const struct proto_field *message,
                           const char *name, const int64_t **out, size_t *count)
{
    int64_t *numbers = translation_allocate(t, proto_count(message, name), sizeof *numbers);
    if (!numbers)
        return false;
    *out = numbers;
    *count = 0;
    PROTO_FOR_EACH (item, message, name) {
        if (item->integer < 1)
            return proto_refuse(item, t->err, ERROR_INVALID, "expected a number from 1 up, not %s",
                                item->text);
        numbers[(*count)++] = item->integer;
    }
    qsort(numbers, *count, sizeof *numbers, compare_integers);
    return true;
}

static bool translate_versions(const struct translation *t)
{
    const struct proto_field *choice = proto_find(t->root, "version_policy");
    const struct proto_field *latest = proto_find(choice, "latest");
    const struct proto_field *specific = proto_find(choice, "specific");
    struct version_policy *policy = &t->settings->versions;
    if (proto_find(choice, "all"))
        policy->latest = SIZE_MAX;
    if (latest || specific)
        policy->latest = (size_t)proto_integer(latest, "num_versions");
    if (specific && !read_positives(t, specific, "versions", &policy->listed, &policy->n_listed))
        return false;
    return policy->latest || policy->n_listed ||
           proto_refuse(choice, t->err, ERROR_INVALID,
                        "it picks no version; write latest { num_versions: 1 }, all { } or "
                        "specific { versions: [1] }");
}

/* KIND_GPU demands none, so that the same repository serves on a machine that has none. */
static void translate_instances(const struct translation *t)
{
    size_t n_groups = 0, n_on_cpu = 0;
    int64_t gpu = -1;
    bool has_many_gpus = false;
    PROTO_FOR_EACH (group, t->root, "instance_group") {
        bool is_on_cpu = proto_integer(group, "kind") == TRITON_KIND_CPU;
        n_groups++;
        n_on_cpu += is_on_cpu;
        has_many_gpus |= !is_on_cpu && !proto_find(group, "gpus");
        PROTO_FOR_EACH (item, group, "gpus") {
            has_many_gpus |= gpu >= 0 && gpu != item->integer;
            gpu = item->integer;
        }
    }
    if (n_groups && n_on_cpu == n_groups)
        t->settings->device = DEVICE_CPU;
    else if (!has_many_gpus && gpu >= 0)
        t->settings->gpu = (int)gpu;
}

static uint64_t read_microseconds(const struct proto_field *message, const char *name)
{
    return MIN((uint64_t)proto_integer(message, name), INT64_MAX / NS_PER_US) * NS_PER_US;
}

static struct queue_policy read_queue_policy(const struct proto_field *message)
{
    return (struct queue_policy){
        .timeout_ns = read_microseconds(message, "default_timeout_microseconds"),
        .ignores_timeouts = message && !proto_integer(message, "allow_timeout_override"),
        .delays_the_late = proto_integer(message, "timeout_action") == TRITON_TIMEOUT_DELAY,
    };
}

static bool check_level(const struct translation *t, const struct proto_field *field, int64_t level)
{
    return (level >= 1 && (uint64_t)level <= t->settings->priority_levels) ||
           proto_refuse(field, t->err, ERROR_INVALID,
                        "expected a level from 1 to priority_levels, which is %" PRIu64
                        ", not %" PRId64,
                        t->settings->priority_levels, level);
}

static bool translate_priorities(const struct translation *t, const struct proto_field *batching)
{
    struct model_settings *settings = t->settings;
    settings->priority_levels = (uint64_t)proto_integer(batching, "priority_levels");
    if (settings->priority_levels == 0)
        return true;
    const struct proto_field *fallback = proto_find(batching, "default_priority_level");
    if (!fallback)
        return proto_refuse(proto_find(batching, "priority_levels"), t->err, ERROR_INVALID,
                            "add a default_priority_level");
    if (!check_level(t, fallback, fallback->integer))
        return false;
    settings->default_priority = (uint64_t)fallback->integer;

    struct level_policy *policies =
        translation_allocate(t, proto_count(batching, "priority_queue_policy"), sizeof *policies);
    if (!policies)
        return false;
    settings->level_policies = policies;
    PROTO_FOR_EACH (entry, batching, "priority_queue_policy") {
        int64_t level = proto_integer(entry, "key");
        if (!check_level(t, entry, level))
            return false;
        policies[settings->n_level_policies++] =
            (struct level_policy){(uint64_t)level, read_queue_policy(proto_find(entry, "value"))};
    }
    return true;
}

static bool translate_batching(const struct translation *t)
{
    struct model_settings *settings = t->settings;
    const struct proto_field *size = proto_find(t->root, "max_batch_size");
    int64_t max_rows = size ? size->integer : 0;
    if (max_rows < 0)
        return proto_refuse(size, t->err, ERROR_INVALID,
                            "expected a number from 1 up, or 0 if dims are the whole shape");
    if (max_rows)
        settings->max_batch_rows = (int)MIN(max_rows, SETTINGS_MAX_COUNT);

    const struct proto_field *batching = proto_find(t->root, "dynamic_batching");
    const struct proto_field *policy = proto_find(batching, "default_queue_policy");
    int64_t max_length = proto_integer(policy, "max_queue_size");
    if (max_length)
        settings->max_queue_length = (int)MIN(max_length, SETTINGS_MAX_COUNT);
    settings->queue_policy = read_queue_policy(policy);
    /* Triton holds back nothing for a model whose tensors are listed without a batch. */
    if (max_rows || !proto_find(t->root, "input"))
        settings->batch_delay_ns = read_microseconds(batching, "max_queue_delay_microseconds");
    return read_positives(t, batching, "preferred_batch_size", &settings->preferred_rows,
                          &settings->n_preferred_rows) &&
           translate_priorities(t, batching);
}

/* Of two entries with one key the later counts, as in any protobuf map. */
static bool read_links(const struct translation *t, const struct proto_field *step,
                       const char *name, const struct step_link **out, size_t *count)
{
    struct step_link *links = translation_allocate(t, proto_count(step, name), sizeof *links);
    if (!links)
        return false;
    *out = links;
    SCOPED(name_map) by_port = {0};
    PROTO_FOR_EACH (entry, step, name) {
        const char *port = proto_string(entry, "key"), *tensor = proto_string(entry, "value");
        if (!port[0] || !tensor[0])
            return proto_refuse(entry, t->err, ERROR_INVALID,
                                "it needs a key, which is a tensor of the step's model, and a "
                                "value, which is one of the ensemble");
        struct step_link *link = name_map_get(&by_port, port);
        if (!link)
            link = &links[(*count)++];
        *link = (struct step_link){translation_copy(t, port), translation_copy(t, tensor)};
        if (!link->port || !link->tensor || !name_map_put(&by_port, port, link))
            return error_no_memory(t->err);
    }
    return true;
}

static bool read_step(const struct translation *t, const struct proto_field *field,
                      struct ensemble_step *step)
{
    const struct proto_field *version = proto_find(field, "model_version");
    if (!proto_string(field, "model_name")[0])
        return proto_refuse(field, t->err, ERROR_INVALID, "add a model_name");
    if (version && version->integer < -1)
        return proto_refuse(version, t->err, ERROR_INVALID,
                            "expected a version's number, or -1 for the highest");
    step->model_version = version && version->integer ? version->integer : -1;
    step->model_name = translation_copy(t, proto_string(field, "model_name"));
    step->place = translation_copy(t, proto_place(field).text);
    return step->model_name && step->place &&
           read_links(t, field, "input_map", &step->inputs, &step->n_inputs) &&
           read_links(t, field, "output_map", &step->outputs, &step->n_outputs);
}

static bool translate_steps(const struct translation *t)
{
    const struct proto_field *scheduling = proto_find(t->root, "ensemble_scheduling");
    if (!scheduling && strcmp(proto_string(t->root, "platform"), "ensemble") != 0)
        return true;
    size_t count = proto_count(scheduling, "step");
    if (count == 0)
        return proto_refuse(scheduling ? scheduling : proto_find(t->root, "platform"), t->err,
                            ERROR_INVALID, "an ensemble needs ensemble_scheduling with a step");
    struct ensemble_step *steps = translation_allocate(t, count, sizeof *steps);
    if (!steps)
        return false;
    t->settings->steps = steps;
    PROTO_FOR_EACH (field, scheduling, "step")
        if (!read_step(t, field, steps++))
            return false;
    t->settings->n_steps = count;
    return true;
}

static bool translate_filename(const struct translation *t)
{
    const struct proto_field *field = proto_find(t->root, "default_model_filename");
    if (!field || !field->text[0] || t->settings->n_steps)
        return true;
    return check_stays_inside(field, t->err) &&
           (t->settings->model_filename = translation_copy(t, field->text));
}

bool triton_config_apply(const struct triton_config *config, struct model *model,
                         struct model_settings *settings, struct error *err)
{
    const struct translation t = {config, config->root, model, settings, err};
    if (!config->root)
        return true;
    translate_instances(&t);
    if (!translate_versions(&t) || !translate_batching(&t) || !translate_steps(&t) ||
        !translate_filename(&t))
        return false;
    if (settings->n_steps) {
        struct translation ensemble = t;
        ensemble.model = NULL;
        return triton_translate_ports(&ensemble);
    }
    if (!model)
        return true;
    if (strcmp(model_info(model)->format, "onnx") == 0)
        settings->platform = "onnxruntime_onnx";
    return triton_translate_ports(&t) && triton_translate_warm_ups(&t);
}
