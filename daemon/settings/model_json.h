/* daemon/settings/model_json.h: reads a model's settings from its inferd.json. */
#pragma once
#include "daemon/settings/model_settings.h"
#include "daemon/util/json_file.h"

/* Overwrites the settings that the file names; a file that was never read names none. What depends
 * on the model's inputs is checked and set only if `model` is given. */
bool model_json_apply(const struct json_file *file, struct model *model,
                      struct model_settings *settings, struct error *err);
