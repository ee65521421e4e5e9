/* daemon/grpc/heading.h: what the headers of a call say. */
#pragma once
#include "daemon/net/access.h"
#include "daemon/net/request_id.h"
#include "daemon/util/compression.h"

struct heading {
    char path[128]; /* cut short if it is longer than any method's */
    struct pass pass;
    struct request_id id;
    enum coding coding;
    uint64_t timeout_ns;      /* UINT64_MAX for none */
    bool wants_stream_errors; /* a request that fails is to end the whole stream */

    bool is_post, is_grpc;
    size_t size_bytes, max_bytes;
    struct error fault; /* the first that a header's value had */
};

void heading_init(struct heading *heading, size_t max_bytes);
void heading_add(struct heading *heading, const char *name, const char *value, size_t size_bytes);
/* Sets the HTTP status if the request is no gRPC at all. */
bool heading_check(const struct heading *heading, unsigned *http_status, struct error *err);
