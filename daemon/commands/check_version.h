/* daemon/commands/check_version.h: whether one version of a model would load. */
#pragma once
#include "daemon/repository/model_source.h"

/* For an ensemble it loads the members too, and checks how they fit together. */
bool check_version(const char *name, const struct model_source *source,
                   const struct model_file *file, const struct settings *settings,
                   struct error *err);
