/* daemon/http/status.h: the routes that only report: health, metadata and statistics. */
#pragma once
#include "daemon/http/exchange.h"

void status_live(struct exchange *exchange);
void status_ready(struct exchange *exchange);
void status_server(struct exchange *exchange);
void status_openapi(struct exchange *exchange);
void status_models(struct exchange *exchange);
void status_all_stats(struct exchange *exchange);
void status_metrics(struct exchange *exchange);

void status_model(struct exchange *exchange);
void status_model_config(struct exchange *exchange);
void status_model_ready(struct exchange *exchange);
void status_model_stats(struct exchange *exchange);

/* Ends an object whose text has begun with `ready`, and with the error if that is false. */
void status_answer_readiness(struct exchange *exchange, bool is_ready, const struct error *why_not);
