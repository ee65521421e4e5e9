/* base/error.h: why a call failed, as a code for programs and a sentence for people. */
#pragma once
#include <stdbool.h>

#include "base/macros.h"

/* Clients see both the numbers and the names, so add at the end only. */
#define ERROR_CODES(X)                          \
    X(ERROR_NONE, "ok")                         \
    X(ERROR_INVALID, "invalid")                 \
    X(ERROR_UNSUPPORTED, "unsupported")         \
    X(ERROR_NOT_FOUND, "not_found")             \
    X(ERROR_TOO_LARGE, "too_large")             \
    X(ERROR_UNAVAILABLE, "unavailable")         \
    X(ERROR_NO_MEMORY, "no_memory")             \
    X(ERROR_DEADLINE, "deadline")               \
    X(ERROR_CANCELLED, "cancelled")             \
    X(ERROR_IO, "io")                           \
    X(ERROR_INTERNAL, "internal")               \
    X(ERROR_REPLACED, "replaced")               \
    X(ERROR_UNAUTHENTICATED, "unauthenticated") \
    X(ERROR_FORBIDDEN, "forbidden")             \
    X(ERROR_UNSUPPORTED_MEDIA, "unsupported_media")

#define ERROR_ENUMERATOR(code, name) code,
enum error_code { ERROR_CODES(ERROR_ENUMERATOR) };
#undef ERROR_ENUMERATOR

/* The message may quote a file or a request, so it is not always valid UTF-8. */
struct error {
    enum error_code code;
    char message[2048];
};

PRINTF_LIKE(3) void error_record(struct error *err, enum error_code code, const char *format, ...);

static inline bool error_failed(void)
{
    return false;
}

/* Records a fault and yields false, so that a failing branch is one statement. It is a macro so
 * that compilers and analysers can see the false. */
#define error_set(...) (error_record(__VA_ARGS__), error_failed())
#define error_no_memory(err) error_set(err, ERROR_NO_MEMORY, "out of memory")

/* Puts "context: " before the message and keeps the code. */
PRINTF_LIKE(2) void error_prefix(struct error *err, const char *format, ...);

const char *error_code_name(enum error_code code);
