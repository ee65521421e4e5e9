/* daemon/monitor/metrics.h: the daemon's figures in Prometheus's text format. docs/monitoring.md
 * lists them. */
#pragma once
#include "daemon/net/door.h"

/* Its work grows with the models, so keep it off the event loops. Triton's durations are optional
 * because promtool objects to their names. */
bool metrics_print(struct buffer *out, const struct door *door, bool has_triton_durations,
                   struct error *err);
