/* daemon/serve.h: the daemon's life, from its parts' start to their orderly end. */
#pragma once
#include "daemon/settings/settings.h"

/* Serves until SIGTERM or SIGINT, then finishes the accepted work. */
bool serve(const struct settings *settings, struct error *err);
