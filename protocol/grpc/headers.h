/* protocol/grpc/headers.h: the values of gRPC's own headers and trailers. */
#pragma once
#include <stdint.h>

#include "base/error.h"

enum grpc_status {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_ALREADY_EXISTS = 6,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

enum grpc_status grpc_status_of(enum error_code code);

/* Whether a content type is gRPC with protobuf messages. */
bool grpc_is_content_type(const char *value);
/* Reads grpc-timeout. One that 64 bits cannot hold gives UINT64_MAX. */
bool grpc_timeout_parse(const char *value, uint64_t *timeout_ns, struct error *err);

/* Clients refuse trailers of more than 8 KiB. */
struct grpc_text {
    char text[4096];
};
/* The value of grpc-message: percent-encoded UTF-8, cut to fit. */
void grpc_text_escape(struct grpc_text *out, const char *message);
/* For a protobuf string, which must be UTF-8: a question mark replaces each byte that is not. */
void grpc_text_mend(struct grpc_text *out, const char *message);
