/* daemon/repository/model_source.h: a model on disk with its settings: what to load, and how. */
#pragma once
#include "daemon/model/version.h"
#include "daemon/repository/catalog.h"
#include "daemon/settings/triton_config.h"
#include "daemon/util/json_file.h"

/* Start from {0}, and fill in `found`. */
struct model_source {
    struct catalog_model found;
    const char *config_override; /* optional: JSON that stands in for its config.pbtxt */
    struct triton_config config;
    struct json_file json;
    struct model_settings settings; /* without what depends on a version's inputs */
    bool lacks_files; /* its settings are sound, but no version has the file that they ask for */
};

void model_source_clear(struct model_source *source);
bool model_source_read_settings(struct model_source *source, const struct settings *daemon,
                                struct error *err);
/* Gives all the settings of a version that has been loaded, or says how they contradict it. */
bool model_source_fit(const struct model_source *source, const struct settings *daemon,
                      struct model *model, struct model_settings *out, struct error *err);

/* Gives a new version those settings, its ports, its labels and its way with images. It reads the
 * model's file once more, and those beside it. `files` may be NULL; it gets their paths. */
bool model_source_complete(const struct model_source *source, const struct settings *daemon,
                           const struct model_file *file, struct version *version,
                           struct footprint *files, struct error *err);

/* Whether these failed for a mistake in the settings. A model that we cannot serve, or whose
 * file is missing, is none, and must not keep the others from serving. */
static inline bool model_source_is_mistake(const struct model_source *source,
                                           const struct error *err)
{
    return !source->lacks_files && err->code != ERROR_UNSUPPORTED && err->code != ERROR_NO_MEMORY;
}

/* Whether the version policy picks that one of `found.files`. */
bool model_source_picks(const struct model_source *source, size_t file);
/* Fails if the policy lists a version that is not there, or only warns where Triton would. */
bool model_source_check_listed(const struct model_source *source, struct error *err);
