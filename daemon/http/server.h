/* daemon/http/server.h: the HTTP front end. It accepts connections and deals them to the loops. */
#pragma once
#include "daemon/net/door.h"

struct http_server;

struct http_server *http_server_new(struct door *door, struct error *err);
/* Waits for the requests that the service or the repository still holds. */
void http_server_free(struct http_server *server);

/* Whether any request is between its headers and the last byte of its answer. */
bool http_server_is_busy(const struct http_server *server);
