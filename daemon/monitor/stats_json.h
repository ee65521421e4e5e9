/* daemon/monitor/stats_json.h: the statistics of models, in the JSON of Triton's extension. */
#pragma once
#include "daemon/repository/repository.h"

/* Appends those of one model, or of all if `name` is NULL, which is too long for an event loop. */
bool stats_json_print(struct buffer *out, struct service *service, struct repository *repository,
                      const char *name, const char *number, struct error *err);
