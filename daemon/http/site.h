/* daemon/http/site.h: drives one loop's libmicrohttpd instance, through its epoll descriptor. */
#pragma once
#include "daemon/http/lobby.h"

struct site;

/* Copies the venue. Neither this nor site_free is for a loop's thread. */
struct site *site_new(const struct venue *venue, struct site_counts *counts, struct error *err);
/* Waits until no exchange is suspended, and closes every connection. */
void site_free(struct site *site);

/* Takes a connected socket, and counts it at once. Any thread may call. */
void site_add(struct site *site, struct arrival arrival);
