#include "daemon/repository/model_source.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/settings/model_json.h"

void model_source_clear(struct model_source *source)
{
    model_settings_clear(&source->settings);
    json_file_clear(&source->json);
    catalog_model_clear(&source->found);
}

bool model_source_read_settings(struct model_source *source, const struct settings *daemon,
                                struct error *err)
{
    const struct catalog_model *found = &source->found;
    return (!found->has_settings || json_file_read(&source->json, found->settings_path, err)) &&
           model_source_fit(source, daemon, NULL, &source->settings, err);
}

bool model_source_fit(const struct model_source *source, const struct settings *daemon,
                      struct model *model, struct model_settings *out, struct error *err)
{
    model_settings_init(out, daemon);
    return model_json_apply(&source->json, model, out, err);
}

bool model_source_picks(const struct model_source *source, size_t file)
{
    const struct version_policy *policy = &source->settings.versions;
    for (size_t i = 0; i < policy->n_listed; i++)
        if (policy->listed[i] == source->found.files[file].version)
            return true;
    return file < policy->latest;
}

static bool has_version(const struct catalog_model *found, int64_t version)
{
    for (size_t i = 0; i < found->n_files; i++)
        if (found->files[i].version == version)
            return true;
    return false;
}

bool model_source_check_listed(const struct model_source *source, struct error *err)
{
    const struct version_policy *policy = &source->settings.versions;
    for (size_t i = 0; i < policy->n_listed; i++) {
        if (has_version(&source->found, policy->listed[i]))
            continue;
        error_record(err, ERROR_INVALID,
                     "version %" PRId64 " has no model file; add it, or take it off the list",
                     policy->listed[i]);
        JSON_FOR_EACH (member, json_file_root(&source->json))
            if (strcmp(member.key, "versions") == 0)
                json_spot_blame(member, err);
        return false;
    }
    return true;
}
