/* daemon/net/request_id.h: the name of a request in the log and in its reply's headers. */
#pragma once
#include <stdint.h>

#include "base/error.h"

/* Start from {0}. */
struct request_id {
    char text[129];
    bool is_clients;
};

/* A loop's ids count up from a random start, so that those of other loops and daemons differ. */
bool request_id_seed(uint64_t *last, struct error *err);
/* Makes one up, unless the client gave one. */
void request_id_make(struct request_id *id, uint64_t *last);
/* Takes the client's name for the request, unless it gave one before, or this is NULL or not fit
 * for a header. */
void request_id_adopt(struct request_id *id, const char *text);
