/* Memory that is shared with the daemon. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/lib/connection.h"

enum { MAX_REGIONS = 64 };

/* The seals are what lets the daemon trust the mapping not to fault. */
static bool map(struct inferd_region *region, struct error *err)
{
    region->fd = memfd_create("inferd-region", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (region->fd >= 0 && ftruncate(region->fd, (off_t)region->size_bytes) == 0 &&
        fcntl(region->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        region->data =
            mmap(NULL, region->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, region->fd, 0);
        if (region->data != MAP_FAILED)
            return true;
    }
    error_record(err, ERROR_NO_MEMORY, "cannot make a region of %zu bytes: %m", region->size_bytes);
    if (region->fd >= 0)
        close(region->fd);
    return false;
}

static bool check_room(struct inferd_client *client)
{
    size_t count = 0;
    LIST_FOR_EACH (region, struct inferd_region, link, &client->regions)
        count++;
    if (count == MAX_REGIONS)
        return error_set(&client->error, ERROR_TOO_LARGE, "a client can have %d regions at a time",
                         MAX_REGIONS);
    return client->last_region < UINT32_MAX ||
           error_set(&client->error, ERROR_TOO_LARGE, "this client has used up its region numbers");
}

struct inferd_region *inferd_region_new(struct inferd_client *client, size_t size_bytes)
{
    if (!client || !check_room(client))
        return NULL;
    struct inferd_region *region = calloc(1, sizeof *region);
    if (!region) {
        (void)error_no_memory(&client->error);
        return NULL;
    }
    region->size_bytes = MAX(size_bytes, 1);
    if (!map(region, &client->error)) {
        free(region);
        return NULL;
    }
    region->client = client;
    region->number = ++client->last_region;
    list_append(&client->regions, &region->link);
    connection_add_region(region);
    connection_flush(client);
    connection_update_watch(client);
    return region;
}

void inferd_region_free(struct inferd_region *region)
{
    if (!region)
        return;
    list_remove(&region->link);
    connection_drop_region(region);
    connection_flush(region->client);
    connection_update_watch(region->client);
    munmap(region->data, region->size_bytes);
    close(region->fd);
    free(region);
}

void *inferd_region_data(const struct inferd_region *region)
{
    return region ? region->data : NULL;
}
