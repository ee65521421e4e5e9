/* daemon/monitor/metrics_models.h: the metrics that each loaded version has. */
#pragma once
#include "daemon/monitor/metrics_text.h"
#include "daemon/net/door.h"

/* Lack of memory shows in the writer's buffer. */
void metrics_print_models(struct metrics_writer *writer, const struct door *door,
                          bool has_triton_durations);
