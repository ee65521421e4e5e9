/* A form upload. The first line is its Content-Type, and the rest its body. */
#include <string.h>

#include "base/mem.h"
#include "protocol/form.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data, *line_end = size ? memchr(text, '\n', size) : NULL;
    AUTO_FREE char *type = line_end ? mem_strndup(text, (size_t)(line_end - text)) : NULL;
    if (!form_is_announced(type))
        return 0;
    struct byte_string body = {line_end + 1, (size_t)(text + size - line_end - 1)};
    struct error err = {0};
    struct form form;
    struct form_part part;
    bool ok = form_open(&form, type, body, &err);
    while (ok && (ok = form_next(&form, &part, &err)) && part.content.data) {
        fuzz_touch(part.name.data, part.name.size);
        fuzz_touch(part.content.data, part.content.size);
    }
    if (!ok)
        fuzz_check_error(&err);
    return 0;
}
