/* daemon/http/v1.h: the routes of TensorFlow Serving and of KServe's first protocol that only
 * report. */
#pragma once
#include "daemon/http/exchange.h"

void v1_alive(struct exchange *exchange);
void v1_model_status(struct exchange *exchange);
void v1_model_metadata(struct exchange *exchange);

/* If a path that no route has is a model's under /v1, records TensorFlow Serving's refusal. */
bool v1_explain_path(const char *path, struct error *err);
