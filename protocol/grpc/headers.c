#include "protocol/grpc/headers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/utf8.h"

enum grpc_status grpc_status_of(enum error_code code)
{
    switch (code) {
    case ERROR_NONE:
        return GRPC_OK;
    case ERROR_CANCELLED:
        return GRPC_CANCELLED;
    case ERROR_INVALID:
    case ERROR_UNSUPPORTED_MEDIA:
        return GRPC_INVALID_ARGUMENT;
    case ERROR_DEADLINE:
        return GRPC_DEADLINE_EXCEEDED;
    case ERROR_NOT_FOUND:
        return GRPC_NOT_FOUND;
    case ERROR_FORBIDDEN:
        return GRPC_PERMISSION_DENIED;
    case ERROR_TOO_LARGE:
        return GRPC_RESOURCE_EXHAUSTED;
    case ERROR_UNSUPPORTED:
        return GRPC_UNIMPLEMENTED;
    case ERROR_UNAVAILABLE:
    case ERROR_NO_MEMORY:
        return GRPC_UNAVAILABLE;
    case ERROR_UNAUTHENTICATED:
        return GRPC_UNAUTHENTICATED;
    default:
        return GRPC_INTERNAL;
    }
}

bool grpc_is_content_type(const char *value)
{
    static const char longest[] = "application/grpc+proto";
    size_t length = strcspn(value, "; ");
    return (length == strlen("application/grpc") || length == strlen(longest)) &&
           strncasecmp(value, longest, length) == 0;
}

bool grpc_timeout_parse(const char *value, uint64_t *timeout_ns, struct error *err)
{
    static const char units[] = "HMSmun";
    const uint64_t unit_ns[] = {3600 * NS_PER_S, 60 * NS_PER_S, NS_PER_S, NS_PER_MS, NS_PER_US, 1};
    /* The protocol allows 8 digits, but some clients write more. */
    size_t digits = strspn(value, "0123456789");
    const char *unit = value[digits] ? strchr(units, value[digits]) : NULL;
    if (digits == 0 || digits > 18 || !unit || value[digits + 1])
        return error_set(
            err, ERROR_INVALID,
            "grpc-timeout must be a number and one of H, M, S, m, u and n, not '%.40s'", value);
    if (!checked_mul(strtoull(value, NULL, 10), unit_ns[unit - units], timeout_ns))
        *timeout_ns = UINT64_MAX;
    return true;
}

static void convert(struct grpc_text *out, const char *message, bool escapes)
{
    enum { LONGEST_CHARACTER = 4 * 3 };
    char *at = out->text, *end = at + sizeof out->text - LONGEST_CHARACTER;
    for (const uint8_t *next = (const uint8_t *)message; *next && at < end;) {
        size_t length = utf8_character_bytes(next, SIZE_MAX);
        if (length == 0) {
            *at++ = '?';
            next++;
        }
        for (; length; length--, next++) {
            /* HTTP/2 forbids a space at either end of a value. */
            bool is_edge = at == out->text || !next[1] || at + 1 == end;
            if (escapes && (*next < ' ' + is_edge || *next > '~' || *next == '%'))
                at += sprintf(at, "%%%02X", *next);
            else
                *at++ = (char)*next;
        }
    }
    *at = '\0';
}

void grpc_text_escape(struct grpc_text *out, const char *message)
{
    convert(out, message, true);
}

void grpc_text_mend(struct grpc_text *out, const char *message)
{
    convert(out, message, false);
}
