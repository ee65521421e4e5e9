/* protocol/json_parse.h: jansson's parser, made safe against lack of memory. Use it in place of
 * json_loads and json_loadb. Linking it has all of jansson allocate through base/mem.h. */
#pragma once
#include <jansson.h>
#include <stdbool.h>

/* Like json_loadb. If memory ran out, json_parse_lacked_memory says so. */
json_t *json_parse(const char *text, size_t size, size_t flags, json_error_t *fault);

static inline bool json_parse_lacked_memory(const json_error_t *fault)
{
    return json_error_code(fault) == json_error_out_of_memory;
}
