/* daemon/service/likeness.h: which bound requests are alike enough to merge, with padding or
 * without. */
#pragma once
#include "daemon/service/request.h"

/* A ticket with the request's kind, size and length. */
struct ticket likeness_ticket(const struct request *request);
/* For two tickets of one kind. A kind is a hash, so this makes sure. */
bool likeness_can_merge(const struct ticket *a, const struct ticket *b);
