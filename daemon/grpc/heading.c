#include "daemon/grpc/heading.h"

#include <string.h>

#include "protocol/grpc/headers.h"

enum { FIELD_OVERHEAD_BYTES = 32 }; /* as HTTP/2 counts the size of a list of headers */

void heading_init(struct heading *heading, size_t max_bytes)
{
    memset(heading, 0, offsetof(struct heading, fault.message));
    heading->timeout_ns = UINT64_MAX;
    heading->max_bytes = max_bytes;
}

static void read_encoding(struct heading *heading, const char *value)
{
    if (!coding_parse(value, &heading->coding))
        error_record(&heading->fault, ERROR_UNSUPPORTED,
                     "grpc-encoding '%.100s' is not supported; use gzip, deflate or identity",
                     value);
}

void heading_add(struct heading *heading, const char *name, const char *value, size_t size_bytes)
{
    heading->size_bytes += size_bytes + FIELD_OVERHEAD_BYTES;
    if (heading->size_bytes > heading->max_bytes)
        return;
    if (strcmp(name, ":path") == 0)
        snprintf(heading->path, sizeof heading->path, "%.*s", (int)sizeof heading->path - 1, value);
    else if (strcmp(name, ":method") == 0)
        heading->is_post = strcmp(value, "POST") == 0;
    else if (strcmp(name, "content-type") == 0)
        heading->is_grpc = grpc_is_content_type(value);
    else if (strcmp(name, "authorization") == 0)
        pass_set_bearer(&heading->pass, value);
    else if (strcmp(name, "x-request-id") == 0)
        request_id_adopt(&heading->id, value);
    else if (strcmp(name, "grpc-encoding") == 0)
        read_encoding(heading, value);
    else if (strcmp(name, "grpc-timeout") == 0)
        grpc_timeout_parse(value, &heading->timeout_ns, &heading->fault);
    else if (strcmp(name, "triton_grpc_error") == 0)
        heading->wants_stream_errors = strcmp(value, "true") == 0;
}

bool heading_check(const struct heading *heading, unsigned *http_status, struct error *err)
{
    if (heading->size_bytes > heading->max_bytes)
        return error_set(err, ERROR_TOO_LARGE,
                         "the headers have %zu bytes, but --max-header-size is %zu",
                         heading->size_bytes, heading->max_bytes);
    if (!heading->is_post || !heading->is_grpc) {
        *http_status = heading->is_post ? 415 : 405;
        return error_set(err, ERROR_INVALID,
                         "this port serves gRPC, which takes POST and the content type "
                         "application/grpc; the HTTP API is on --http-port");
    }
    if (heading->fault.code == ERROR_NONE)
        return true;
    *err = heading->fault;
    return false;
}
