/* daemon/commands/check.h: the --check command. */
#pragma once
#include "daemon/settings/settings.h"

/* Reads every model on disk with its settings, on the CPU and without serving. Prints a line for
 * each good version, and logs every fault. */
bool check_all(const struct settings *settings, struct error *err);
