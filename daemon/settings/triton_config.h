/* daemon/settings/triton_config.h: reads a model's settings from Triton's config.pbtxt, or from the
 * same as JSON. ERROR_UNSUPPORTED means that the file is sound, but asks for what we lack. */
#pragma once
#include "daemon/settings/model_settings.h"
#include "daemon/util/proto_tree.h"

/* Start from {0}. One that was never read sets nothing. */
struct triton_config {
    const struct proto_field *root;
    const char *folder;          /* the model's, where the files that it names lie */
    struct text_list side_files; /* their paths: labels and warm-up data */
    const char *remark;          /* a sentence that names what is ignored, or NULL */
    struct region memory;
};

/* Both borrow the texts. */
bool triton_config_read(struct triton_config *config, const char *path, const char *folder,
                        struct error *err);
bool triton_config_read_json(struct triton_config *config, const char *json, const char *folder,
                             struct error *err);
void triton_config_clear(struct triton_config *config);

/* Overwrites the settings that it names. What depends on the model's tensors is checked and set
 * only if `model` is given, or if it is an ensemble's. */
bool triton_config_apply(const struct triton_config *config, struct model *model,
                         struct model_settings *settings, struct error *err);
