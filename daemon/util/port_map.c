#include "daemon/util/port_map.h"

#include "daemon/util/spelling.h"

bool port_map_init(struct port_map *map, const struct port *ports, size_t count, struct error *err)
{
    *map = (struct port_map){.ports = ports, .count = count};
    for (size_t i = 0; i < count; i++)
        if (!name_map_put(&map->names, ports[i].name, (void *)&ports[i]) ||
            (ports[i].alias && !name_map_put(&map->names, ports[i].alias, (void *)&ports[i])))
            return error_no_memory(err);
    return true;
}

void port_map_clear(struct port_map *map)
{
    name_map_clear(&map->names);
}

void port_map_explain(const struct port_map *map, const char *name, const char *role,
                      struct error *err)
{
    struct known_words known = {.spelling.typed = name};
    for (size_t i = 0; i < map->count; i++)
        known_words_add(&known, map->ports[i].name);
    known_words_explain(&known, role, err);
}
