/* What a client sends to the daemon's gRPC port after its greeting: frames, or else a path and one
 * message, which we frame. No call is the server's own fault. */
#include <string.h>

#include "daemon/util/refusals.h"
#include "tests/fuzz/served.h"
#include "tests/fuzz/target.h"

enum { DATA = 0, HEADERS = 1, SETTINGS = 4, END_STREAM = 1, END_HEADERS = 4 };
enum { MAX_FRAME_BYTES = 16 << 10 };

static void put_number(struct buffer *out, size_t number, int size_bytes)
{
    while (size_bytes--)
        buffer_append(out, &(char){(char)(number >> 8 * size_bytes)}, 1);
}

static void put_frame(struct buffer *out, size_t type, size_t flags, const struct buffer *payload)
{
    put_number(out, payload->size, 3);
    put_number(out, type << 8 | flags, 2);
    put_number(out, type != SETTINGS, 4);
    buffer_append(out, payload->data, payload->size);
}

/* The method's name ends at the first newline. */
static void put_call(struct buffer *out, const uint8_t *data, size_t size)
{
    static const char common[] = "\x83\x86\x01\x01h\x0f\x10\x10"
                                 "application/grpc";
    const uint8_t *newline = memchr(data, '\n', MIN(size, 100));
    size_t path_bytes = newline ? (size_t)(newline - data) : 0, skipped = path_bytes + !!newline;
    SCOPED(buffer) headers = {0};
    buffer_printf(&headers, "\x04%c", (char)path_bytes);
    buffer_append(&headers, data, path_bytes);
    buffer_puts(&headers, common);
    put_frame(out, HEADERS, END_HEADERS, &headers);

    SCOPED(buffer) message = {0};
    size = MIN(size - skipped, MAX_FRAME_BYTES - 5);
    put_number(&message, size, 5);
    buffer_append(&message, data + skipped, size);
    put_frame(out, DATA, END_STREAM, &message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(buffer) request = {0};
    SCOPED(buffer) answer = {0};
    if (size == 0)
        return 0;
    buffer_puts(&request, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    put_frame(&request, SETTINGS, 0, &(struct buffer){0});
    if (data[0] == '/')
        put_call(&request, data, size);
    else
        buffer_append(&request, data, size);
    uint64_t faults = refusals_total_of_code(ERROR_INTERNAL);
    served_talk(SERVED_GRPC, (const uint8_t *)request.data, request.size, &answer);
    FUZZ_CHECK(refusals_total_of_code(ERROR_INTERNAL) == faults);
    return 0;
}
