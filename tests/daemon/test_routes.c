/* The route table and daemon/http/openapi.json must tell the same. */
#include <ctype.h>
#include <jansson.h>

#include "daemon/http/routes.h"
#include "tests/support/test.h"

extern const char embedded_openapi_json[];

/* A word in capitals is a parameter. */
static void print_path(struct buffer *out, const char *const *pattern, bool has_version)
{
    buffer_puts(out, *pattern ? "" : "/");
    for (; *pattern; pattern++) {
        bool is_model = strcmp(*pattern, "MODEL") == 0;
        if (is_model) {
            buffer_puts(out, has_version ? "/{name}/versions/{version}" : "/{name}");
        } else if (isupper(**pattern)) {
            buffer_puts(out, "/{");
            for (const char *c = *pattern; *c; c++)
                buffer_printf(out, "%c", tolower(*c));
            buffer_puts(out, "}");
        } else {
            buffer_printf(out, "%s%s", **pattern == ':' ? "" : "/", *pattern);
        }
    }
}

static void strike_off(void *paths, const char *method, const char *const *pattern, bool is_open)
{
    int n_forms = 1;
    for (const char *const *word = pattern; *word; word++)
        n_forms += strcmp(*word, "MODEL") == 0;
    for (int form = 0; form < n_forms; form++) {
        SCOPED(buffer) path = {0};
        print_path(&path, pattern, form == 1);
        json_t *item = json_object_get(paths, path.data);
        const char *key = strcmp(method, "GET") == 0 ? "get" : "post";
        const json_t *operation = json_object_get(item, key);
        ck_assert_msg(operation, "openapi.json lacks %s %s", method, path.data);
        const json_t *security = json_object_get(operation, "security");
        ck_assert_msg((security && json_array_size(security) == 0) == is_open,
                      "openapi.json is wrong on whether %s needs a key", path.data);
        json_object_del(item, key);
    }
}

TEST(the_description_has_every_route_and_no_other)
{
    json_error_t fault;
    json_auto_t *description = json_loads(embedded_openapi_json, JSON_REJECT_DUPLICATES, &fault);
    ck_assert_msg(description, "openapi.json, line %d: %s", fault.line, fault.text);
    json_t *paths = json_object_get(description, "paths"), *item;
    routes_visit(strike_off, paths);
    const char *path;
    json_object_foreach (paths, path, item)
        ck_assert_msg(json_object_size(item) == 0, "no route serves %s", path);
}
