/* daemon/service/shm.h: the regions of system shared memory that clients have registered, which all
 * transports share. Any thread may call.
 *
 * Their owners can shrink them at any time, and a mapping would then fault. So they are never
 * mapped: they are read and written through a descriptor, at the cost of one copy.
 *
 * Registering lends the daemon's right to open an object, so it needs RIGHT_MANAGE, and so does
 * unregistering. Without --allow-client-shm, registering and finding fail with ERROR_UNSUPPORTED,
 * and the list is empty. */
#pragma once
#include "protocol/infer_parameters.h"

enum { MAX_SHM_REGIONS = 256, MAX_SHM_NAME_BYTES = 255 };

struct shm_regions;

struct shm_regions *shm_regions_new(bool is_allowed, struct error *err);
void shm_regions_free(struct shm_regions *regions);

struct shm_description {
    const char *name;
    const char *key; /* as shm_open takes it */
    uint64_t offset, size_bytes;
};

/* If `is_taken` is not NULL, it tells whether the name's being in use was the failure. */
bool shm_register(struct shm_regions *regions, const struct shm_description *description,
                  bool *is_taken, struct error *err);
/* NULL or "" is all. An unknown name is no error. Requests that use a region keep it to their end.
 */
void shm_unregister(struct shm_regions *regions, const char *name);
/* Calls `visit` under a lock for that region, or for all if the name is NULL or "". The texts last
 * only for the call. An unknown name is ERROR_NOT_FOUND. */
bool shm_list(struct shm_regions *regions, const char *name,
              void (*visit)(void *context, const struct shm_description *description),
              void *context, struct error *err);

/* A part of a region, which keeps the region open. {0} is none. */
struct shm_span {
    struct shm_region *region;
    uint64_t offset; /* in the object */
    size_t size_bytes;
};

bool shm_span_init(struct shm_span *span, struct shm_regions *regions,
                   const struct shm_place *place, bool writes, struct error *err);
void shm_span_clear(struct shm_span *span);
/* Also if they are parts of two regions of one object. */
bool shm_spans_overlap(const struct shm_span *a, const struct shm_span *b);
/* These move the whole span, and fail if the object has shrunk or another has taken its key. */
bool shm_span_read(const struct shm_span *span, void *out, struct error *err);
bool shm_span_write(const struct shm_span *span, const void *data, struct error *err);
