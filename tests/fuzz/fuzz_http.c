/* What a client sends to the daemon's HTTP port. No request is the server's own fault. */
#include <stdio.h>
#include <string.h>

#include "tests/fuzz/served.h"
#include "tests/fuzz/target.h"

/* A header of "Content-Length: ?" gets the right length, so that changed bodies are still read. */
static void fill_in_length(const uint8_t *data, size_t size, struct buffer *out)
{
    static const char blank[] = "Content-Length: ?\r\n\r\n";
    const uint8_t *found = memmem(data, size, blank, strlen(blank));
    size_t head_bytes = found ? (size_t)(found - data) : size;
    buffer_append(out, data, head_bytes);
    if (found) {
        size_t body_bytes = size - head_bytes - strlen(blank);
        buffer_printf(out, "Content-Length: %zu\r\n\r\n", body_bytes);
        buffer_append(out, found + strlen(blank), body_bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(buffer) request = {0};
    SCOPED(buffer) answer = {0};
    if (size == 0)
        return 0;
    fill_in_length(data, size, &request);
    served_talk(SERVED_HTTP, (const uint8_t *)request.data, request.size, &answer);
    if (answer.size && strstr(answer.data, "\"code\":\"internal\""))
        fuzz_fail(__FILE__, __LINE__, answer.data);
    return 0;
}
