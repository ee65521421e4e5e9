/* daemon/http/routes.h: which function serves which path. */
#pragma once
#include "daemon/http/exchange.h"

/* Decides from the headers: it sets the exchange's `handle`, or answers with a refusal. */
void routes_admit(struct exchange *exchange, const char *method);
/* Whether the path is a probe's or the metrics', which are served past the limit on connections. */
bool routes_is_health(const char *path);

/* Calls `visit` with each route, to compare them with their description. NULL ends a pattern. */
void routes_visit(void (*visit)(void *context, const char *method, const char *const *pattern,
                                bool is_open),
                  void *context);
