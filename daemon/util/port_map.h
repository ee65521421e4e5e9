/* daemon/util/port_map.h: a model's inputs or outputs, by name and by alias. */
#pragma once
#include "base/name_map.h"
#include "engine/model.h"

struct port_map {
    const struct port *ports; /* borrowed */
    size_t count;
    struct name_map names;
};

/* Clear the map even if this fails. */
bool port_map_init(struct port_map *map, const struct port *ports, size_t count, struct error *err);
void port_map_clear(struct port_map *map);

/* NULL if no port is called that. */
static inline const struct port *port_map_get(const struct port_map *map, const char *name)
{
    return name_map_get(&map->names, name);
}

/* Records "unknown ROLE", with the name that was probably meant, or else all of them. */
void port_map_explain(const struct port_map *map, const char *name, const char *role,
                      struct error *err);
