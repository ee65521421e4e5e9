/* daemon/http/control.h: the routes of Triton's model repository extension. */
#pragma once
#include <jansson.h>

#include "daemon/http/exchange.h"

void control_index(struct exchange *exchange);
void control_load(struct exchange *exchange);
void control_unload(struct exchange *exchange);

/* The body as an object, which is empty if there is no body. */
json_t *control_parse_body(const struct exchange *exchange, struct error *err);
