/* daemon/commands/inspect.h: --inspect, which says what inferd makes of a model file. */
#pragma once
#include "daemon/settings/settings.h"

/* Prints to standard output. What is unsupported comes as the error. */
bool inspect_model(const struct settings *settings, struct error *err);
