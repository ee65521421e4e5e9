#include "daemon/repository/model_source.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/settings/model_json.h"
#include "daemon/vision/vision.h"
#include "engine/import/onnx/location.h"

void model_source_clear(struct model_source *source)
{
    model_settings_clear(&source->settings);
    triton_config_clear(&source->config);
    json_file_clear(&source->json);
    catalog_model_clear(&source->found);
}

static bool read_config(struct model_source *source, struct error *err)
{
    const struct catalog_model *found = &source->found;
    if (!source->config_override)
        return !found->has_config ||
               triton_config_read(&source->config, found->config_path, found->folder, err);
    if (!found->folder)
        return error_set(err, ERROR_INVALID,
                         "the config parameter needs a model that has a folder in a repository");
    return triton_config_read_json(&source->config, source->config_override, found->folder, err);
}

/* The catalog knows the usual names alone. */
static bool choose_files(struct model_source *source, struct error *err)
{
    const struct model_settings *settings = &source->settings;
    struct catalog_model *found = &source->found;
    if (settings->n_steps || settings->model_filename)
        return catalog_choose_files(found, settings->n_steps ? "" : settings->model_filename, err);
    return !found->folder || found->n_files ||
           error_set(err, ERROR_NOT_FOUND,
                     "no version's folder in %s has a model.onnx or a model.tflite, and no "
                     "default_model_filename names another file",
                     found->folder);
}

bool model_source_read_settings(struct model_source *source, const struct settings *daemon,
                                struct error *err)
{
    const struct catalog_model *found = &source->found;
    if (!read_config(source, err) ||
        (found->has_settings && !json_file_read(&source->json, found->settings_path, err)) ||
        !model_source_fit(source, daemon, NULL, &source->settings, err))
        return false;
    source->lacks_files = !choose_files(source, err);
    return !source->lacks_files;
}

bool model_source_fit(const struct model_source *source, const struct settings *daemon,
                      struct model *model, struct model_settings *out, struct error *err)
{
    model_settings_init(out, daemon);
    return triton_config_apply(&source->config, model, out, err) &&
           model_json_apply(&source->json, model, out, err);
}

static void watch_file(void *files, const char *path)
{
    footprint_add(files, path);
}

/* The engine's ports, with the sizes that config.pbtxt fixes; or an ensemble's. */
static bool describe_ports(struct model *model, struct model_settings *settings,
                           struct model_info *info, struct error *err)
{
    const struct ports *shown = &settings->ports;
    *info = model ? *model_info(model)
                  : (struct model_info){"ensemble", shown->n_inputs, shown->n_outputs,
                                        shown->inputs, .outputs = shown->outputs};
    if (!model || !shown->input_terms)
        return true;
    struct port *inputs =
        region_copy(&settings->memory, info->inputs, info->n_inputs, sizeof *inputs);
    if (!inputs)
        return error_no_memory(err);
    for (size_t i = 0; i < shown->n_inputs; i++)
        if (!shown->input_terms[i].is_reshaped)
            inputs[shown->input_terms[i].index].shape = shown->inputs[i].shape;
    info->inputs = inputs;
    return true;
}

static bool add_vision(const struct model_source *source, const struct model_file *file,
                       struct version *version, struct footprint *files, struct error *err)
{
    struct model *model = version->model;
    struct model_settings *out = &version->settings;
    const char *name = version->name, *path = model ? file->path : NULL;
    struct model_info info;
    struct vision_sources sources = {
        .info = &info,
        .model = model,
        .files = {path, source->found.settings_path, source->found.repository,
                  files ? watch_file : NULL, files},
    };
    JSON_FOR_EACH (member, json_file_root(&source->json))
        if (strcmp(member.key, "image") == 0)
            sources.setting = member;
    struct vision_outcome outcome = {.labels = out->labels};
    if (!describe_ports(model, out, &info, err) ||
        !vision_load(&sources, &outcome, &out->memory, err))
        return false;
    out->vision = outcome.vision;
    out->labels = outcome.labels;
    if (outcome.warning)
        log_model(LEVEL_WARNING, name, "model '%s' cannot use a file, but serves tensors: %s", name,
                  outcome.warning);
    return true;
}

/* Clients get to read labels, so the files that config.pbtxt names may lead only where weights may.
 * Triton follows any link, so such a one is no mistake that should stop the other models. */
static bool check_links(const struct model_source *source, const struct model_file *file,
                        struct error *err)
{
    const struct catalog_model *found = &source->found;
    struct import_origin origin = {
        .path = source->settings.n_steps ? found->config_path : file->path,
        .root = found->repository,
    };
    for (size_t i = 0; i < source->config.side_files.count; i++) {
        const char *path = source->config.side_files.items[i];
        char real_path[PATH_MAX];
        if (!realpath(path, real_path)) {
            if (errno == ENOENT)
                continue; /* its reader says so, with the line that names it */
            return error_set(err, ERROR_IO, "%s: %m", path);
        }
        if (!onnx_check_link(&origin, found->folder, real_path, err)) {
            err->code = ERROR_UNSUPPORTED;
            error_prefix(err, "%s", path);
            return false;
        }
    }
    return true;
}

bool model_source_complete(const struct model_source *source, const struct settings *daemon,
                           const struct model_file *file, struct version *version,
                           struct footprint *files, struct error *err)
{
    return check_links(source, file, err) &&
           model_source_fit(source, daemon, version->model, &version->settings, err) &&
           add_vision(source, file, version, files, err) && version_apply_settings(version, err);
}

bool model_source_picks(const struct model_source *source, size_t file)
{
    const struct version_policy *policy = &source->settings.versions;
    for (size_t i = 0; i < policy->n_listed; i++)
        if (policy->listed[i] == source->found.files[file].version)
            return true;
    return file < policy->latest;
}

static bool has_version(const struct model_file *files, size_t count, int64_t version)
{
    for (size_t i = 0; i < count; i++)
        if (files[i].version == version)
            return true;
    return false;
}

static bool picks_any(const struct model_source *source)
{
    for (size_t i = 0; i < source->found.n_files; i++)
        if (model_source_picks(source, i))
            return true;
    return false;
}

bool model_source_check_listed(const struct model_source *source, struct error *err)
{
    const struct catalog_model *found = &source->found;
    const struct version_policy *policy = &source->settings.versions;
    for (size_t i = 0; i < policy->n_listed; i++) {
        int64_t version = policy->listed[i];
        if (has_version(found->files, found->n_files, version))
            continue;
        error_record(err, ERROR_INVALID,
                     "version %" PRId64 " has no model file; add it, or take it off the list",
                     version);
        JSON_FOR_EACH (member, json_file_root(&source->json))
            if (strcmp(member.key, "versions") == 0)
                return json_spot_blame(member, err);
        proto_prefix(proto_find(source->config.root, "version_policy"), err);
        /* Triton passes over a version that has no folder, so repositories have such lists. */
        if (!picks_any(source) ||
            has_version(found->version_folders, found->n_version_folders, version))
            return false;
        log_warning("%s", err->message);
    }
    return true;
}
