#include "daemon/service/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/list.h"
#include "base/mem.h"

struct shm_region {
    struct list link;
    atomic_size_t references;
    struct shm_regions *regions;
    int fd;
    bool is_writable;
    dev_t device;
    ino_t inode;
    uint64_t offset, size_bytes;
    char name[MAX_SHM_NAME_BYTES + 1], key[MAX_SHM_NAME_BYTES + 1];
};

struct shm_regions {
    bool is_allowed;
    atomic_size_t count; /* with those that only requests keep, as each has a descriptor */
    pthread_mutex_t lock;
    struct list list;
};

struct shm_regions *shm_regions_new(bool is_allowed, struct error *err)
{
    struct shm_regions *regions = mem_new(1, sizeof *regions);
    if (!regions) {
        error_no_memory(err);
        return NULL;
    }
    regions->is_allowed = is_allowed;
    pthread_mutex_init(&regions->lock, NULL);
    list_init(&regions->list);
    return regions;
}

void shm_regions_free(struct shm_regions *regions)
{
    if (!regions)
        return;
    shm_unregister(regions, NULL);
    pthread_mutex_destroy(&regions->lock);
    mem_free(regions);
}

static void shm_region_free(struct shm_region *region)
{
    if (!region || atomic_fetch_sub(&region->references, 1) > 1)
        return;
    if (region->fd >= 0)
        close(region->fd);
    atomic_fetch_sub(&region->regions->count, 1);
    mem_free(region);
}
DEFINE_OWNED(shm_region);

static bool check_allowed(const struct shm_regions *regions, struct error *err)
{
    return regions->is_allowed ||
           error_set(err, ERROR_UNSUPPORTED,
                     "system shared memory is off; --allow-client-shm turns it on");
}

/* Needs the lock. */
static struct shm_region *find(struct shm_regions *regions, const char *name)
{
    LIST_FOR_EACH (region, struct shm_region, link, &regions->list)
        if (strcmp(region->name, name) == 0)
            return region;
    return NULL;
}

static bool refuse_unknown(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND,
                     "Unable to find system shared memory region: '%.300s' is not registered",
                     name);
}

static bool check_names(const struct shm_description *description, struct error *err)
{
    if (!description->name[0] || strlen(description->name) > MAX_SHM_NAME_BYTES)
        return error_set(err, ERROR_INVALID, "a region's name must have 1 to %d bytes",
                         MAX_SHM_NAME_BYTES);
    const char *key = description->key, *file = key + strspn(key, "/");
    if (!file[0] || strchr(file, '/') || strlen(key) > MAX_SHM_NAME_BYTES)
        return error_set(err, ERROR_INVALID,
                         "the key must be a name as shm_open takes it, like /input, not '%.300s'",
                         key);
    if (strncmp(file, "sem.", strlen("sem.")) == 0)
        return error_set(err, ERROR_INVALID, "key '%s' names a semaphore", key);
    return true;
}

/* shm_open follows no link. Without O_NONBLOCK, a FIFO or a lease would hold up the caller. */
static int open_key(const char *key, int access)
{
    return shm_open(key, access | O_NONBLOCK | O_NOCTTY, 0);
}

static bool open_object(struct shm_region *region, struct error *err)
{
    region->fd = open_key(region->key, O_RDWR);
    region->is_writable = region->fd >= 0;
    if (region->fd < 0 && (errno == EACCES || errno == EROFS))
        region->fd = open_key(region->key, O_RDONLY);
    if (region->fd < 0)
        return error_set(err,
                         errno == EMFILE || errno == ENFILE ? ERROR_UNAVAILABLE : ERROR_INVALID,
                         "Unable to open shared memory region: '%s': %m; the server must see the "
                         "client's /dev/shm, and its user must have access to the object",
                         region->key);
    struct stat status;
    if (fstat(region->fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink > 1)
        return error_set(err, ERROR_INVALID, "'%s' is a link, or no shared memory object",
                         region->key);
    uint64_t object_bytes = (uint64_t)status.st_size;
    if (region->offset > object_bytes || region->size_bytes > object_bytes - region->offset)
        return error_set(err, ERROR_INVALID,
                         "%" PRIu64 " bytes at offset %" PRIu64 " overrun '%s', which has %" PRIu64,
                         region->size_bytes, region->offset, region->key, object_bytes);
    region->device = status.st_dev;
    region->inode = status.st_ino;
    return true;
}

static struct shm_region *open_region(struct shm_regions *regions,
                                      const struct shm_description *description, struct error *err)
{
    OWNED(shm_region) *region = mem_new(1, sizeof *region);
    if (!region) {
        error_no_memory(err);
        return NULL;
    }
    *region = (struct shm_region){.references = 1,
                                  .regions = regions,
                                  .fd = -1,
                                  .offset = description->offset,
                                  .size_bytes = description->size_bytes};
    memcpy(region->name, description->name, strlen(description->name) + 1);
    memcpy(region->key, description->key, strlen(description->key) + 1);
    if (atomic_fetch_add(&regions->count, 1) >= MAX_SHM_REGIONS) {
        error_record(err, ERROR_TOO_LARGE, "there may be %d regions; unregister some",
                     MAX_SHM_REGIONS);
        return NULL;
    }
    return open_object(region, err) ? MOVE(region) : NULL;
}

bool shm_register(struct shm_regions *regions, const struct shm_description *description,
                  bool *is_taken, struct error *err)
{
    if (is_taken)
        *is_taken = false;
    if (!check_allowed(regions, err) || !check_names(description, err))
        return false;
    OWNED(shm_region) *region = open_region(regions, description, err);
    if (!region)
        return false;
    pthread_mutex_lock(&regions->lock);
    if (!find(regions, region->name))
        list_append(&regions->list, &MOVE(region)->link);
    pthread_mutex_unlock(&regions->lock);
    if (is_taken)
        *is_taken = region != NULL;
    return !region || error_set(err, ERROR_INVALID,
                                "shared memory region '%s' already in manager; unregister it first",
                                region->name);
}

static bool is_meant(const struct shm_region *region, const char *name)
{
    return !name || !name[0] || strcmp(region->name, name) == 0;
}

void shm_unregister(struct shm_regions *regions, const char *name)
{
    struct list dropped;
    list_init(&dropped);
    pthread_mutex_lock(&regions->lock);
    LIST_FOR_EACH (region, struct shm_region, link, &regions->list) {
        if (is_meant(region, name)) {
            list_remove(&region->link);
            list_append(&dropped, &region->link);
        }
    }
    pthread_mutex_unlock(&regions->lock);
    /* The last close of an object frees its pages, which takes too long for the lock. */
    for (struct list *link; (link = list_pop(&dropped));)
        shm_region_free(CONTAINER_OF(link, struct shm_region, link));
}

bool shm_list(struct shm_regions *regions, const char *name,
              void (*visit)(void *context, const struct shm_description *description),
              void *context, struct error *err)
{
    bool is_known = !name || !name[0];
    pthread_mutex_lock(&regions->lock);
    LIST_FOR_EACH (region, struct shm_region, link, &regions->list) {
        if (is_meant(region, name)) {
            visit(context, &(struct shm_description){region->name, region->key, region->offset,
                                                     region->size_bytes});
            is_known = true;
        }
    }
    pthread_mutex_unlock(&regions->lock);
    return is_known || refuse_unknown(name, err);
}

bool shm_span_init(struct shm_span *span, struct shm_regions *regions,
                   const struct shm_place *place, bool writes, struct error *err)
{
    if (!check_allowed(regions, err)) {
        error_prefix(err, "shared_memory_region");
        return false;
    }
    if (!place->has_size)
        return error_set(err, ERROR_INVALID, "shared_memory_region needs shared_memory_byte_size");
    pthread_mutex_lock(&regions->lock);
    OWNED(shm_region) *region = find(regions, place->region);
    if (region)
        atomic_fetch_add(&region->references, 1);
    pthread_mutex_unlock(&regions->lock);
    if (!region)
        return refuse_unknown(place->region, err);
    if (writes && !region->is_writable)
        return error_set(err, ERROR_INVALID,
                         "the server's user may not write to '%s' of region '%s'", region->key,
                         region->name);
    if (place->offset > region->size_bytes ||
        place->size_bytes > region->size_bytes - place->offset)
        return error_set(err, ERROR_INVALID,
                         "%" PRIu64 " bytes at offset %" PRIu64
                         " overrun region '%s', which has %" PRIu64,
                         place->size_bytes, place->offset, region->name, region->size_bytes);
    span->offset = region->offset + place->offset;
    span->size_bytes = (size_t)MIN(place->size_bytes, SIZE_MAX);
    span->region = MOVE(region);
    return true;
}

void shm_span_clear(struct shm_span *span)
{
    shm_region_free(MOVE(span->region));
}

bool shm_spans_overlap(const struct shm_span *a, const struct shm_span *b)
{
    return a->region && b->region && a->region->device == b->region->device &&
           a->region->inode == b->region->inode &&
           MAX(a->offset, b->offset) < MIN(a->offset + a->size_bytes, b->offset + b->size_bytes);
}

static bool refuse_shrunk(const struct shm_region *region, struct error *err)
{
    return error_set(err, ERROR_INVALID, "'%s' has shrunk since it was registered as region '%s'",
                     region->key, region->name);
}

/* An object that was only unlinked still serves those who have it mapped. Once another has its key,
 * the client most likely looks at that one, and would get answers to old inputs. */
static bool check_intact(const struct shm_span *span, struct error *err)
{
    const struct shm_region *region = span->region;
    struct stat status;
    if (fstat(region->fd, &status) != 0 ||
        (uint64_t)status.st_size < span->offset + span->size_bytes)
        return refuse_shrunk(region, err);
    if (status.st_nlink > 0)
        return true;
    int successor = open_key(region->key, O_PATH);
    if (successor < 0 && errno == ENOENT)
        return true;
    if (successor >= 0)
        close(successor);
    return error_set(err, ERROR_INVALID,
                     "'%s' was removed and made anew; unregister region '%s' and register it again",
                     region->key, region->name);
}

static bool transfer(const struct shm_span *span, char *data, bool writes, struct error *err)
{
    if (!check_intact(span, err))
        return false;
    const struct shm_region *region = span->region;
    for (size_t done = 0; done < span->size_bytes;) {
        size_t left = span->size_bytes - done;
        off_t at = (off_t)(span->offset + done);
        ssize_t moved = writes ? pwrite(region->fd, data + done, left, at)
                               : pread(region->fd, data + done, left, at);
        if (moved == 0)
            return refuse_shrunk(region, err);
        if (moved < 0 && errno != EINTR)
            return error_set(err, ERROR_IO, "cannot %s region '%s': %m", writes ? "write" : "read",
                             region->name);
        done += (size_t)MAX(moved, 0);
    }
    return true;
}

bool shm_span_read(const struct shm_span *span, void *out, struct error *err)
{
    /* A truncation during the copy can leave zeros in it. */
    return transfer(span, out, false, err) && check_intact(span, err);
}

bool shm_span_write(const struct shm_span *span, const void *data, struct error *err)
{
    return transfer(span, (char *)data, true, err);
}
