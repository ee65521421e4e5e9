#include "daemon/util/port_search.h"

#include <string.h>

#include "daemon/util/spelling.h"

const struct port *port_search(const struct port *ports, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(ports[i].name, name) == 0 ||
            (ports[i].alias && strcmp(ports[i].alias, name) == 0))
            return &ports[i];
    return NULL;
}

void port_search_explain(const struct port *ports, size_t count, const char *name, const char *role,
                         struct error *err)
{
    struct known_words known = {.spelling.typed = name};
    for (size_t i = 0; i < count; i++)
        known_words_add(&known, ports[i].name);
    known_words_explain(&known, role, err);
}
