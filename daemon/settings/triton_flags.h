/* daemon/settings/triton_flags.h: the flags of tritonserver that are not also ours. Each stands for
 * one of ours, is ignored because it only tunes that server, or is refused. */
#pragma once
#include "daemon/settings/settings.h"

struct written_flag {
    const char *name;  /* without dashes */
    const char *value; /* NULL if it stands bare */
};

bool triton_flag_needs_value(const char *name);
/* Rewrites one of Triton's flags as ours, and leaves any other alone. The name becomes NULL if
 * there is nothing to set; then the settings may have gained a note. */
bool triton_flag_translate(struct written_flag *flag, struct settings *settings, struct error *err);
