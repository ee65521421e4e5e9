/* daemon/util/port_search.h: the input or output that a setting names. It looks at each in turn, so
 * requests use a version's maps instead. */
#pragma once
#include "engine/model.h"

/* The port of that name or alias, or NULL. */
const struct port *port_search(const struct port *ports, size_t count, const char *name);
/* Records "unknown ROLE", with the name that was probably meant, or else all of them. */
void port_search_explain(const struct port *ports, size_t count, const char *name, const char *role,
                         struct error *err);
