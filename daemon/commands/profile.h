/* daemon/commands/profile.h: --profile, which says where a model's time goes. */
#pragma once
#include "daemon/settings/settings.h"

/* Prints to standard output. Each --shape is like "image=1,3,224,224"; an input without one has the
 * model's own shape, with 1 for a first axis that varies. It uses a GPU only for --device cuda. */
bool profile_model(const struct settings *settings, struct error *err);
