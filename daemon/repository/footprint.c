#include "daemon/repository/footprint.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/clock.h"

#define FOR_EACH_PATH(path, footprint)                                         \
    for (const char *(path) = (footprint)->paths.data;                         \
         (path) && (path) < (footprint)->paths.data + (footprint)->paths.size; \
         (path) += strlen(path) + 1 + sizeof(uint64_t))

static uint64_t mix(uint64_t hash, uint64_t number)
{
    hash = (hash ^ number) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

uint64_t footprint_hash_text(const char *text)
{
    uint64_t hash = 1;
    for (; *text; text++)
        hash = mix(hash, (uint8_t)*text);
    return hash;
}

/* The time of the last change of status tells what a copy that keeps the other times would hide. */
static uint64_t look_at(const char *path, uint64_t *size_bytes)
{
    struct stat status;
    uint64_t hash = footprint_hash_text(path);
    *size_bytes = 0;
    if (stat(path, &status) != 0)
        return mix(hash, (uint64_t)errno);
    *size_bytes = (uint64_t)status.st_size;
    const uint64_t traits[] = {
        status.st_dev,
        status.st_ino,
        *size_bytes,
        (uint64_t)status.st_mtim.tv_sec,
        (uint64_t)status.st_mtim.tv_nsec,
        (uint64_t)status.st_ctim.tv_sec,
        (uint64_t)status.st_ctim.tv_nsec,
    };
    for (size_t i = 0; i < COUNT_OF(traits); i++)
        hash = mix(hash, traits[i]);
    return hash;
}

void footprint_clear(struct footprint *footprint)
{
    buffer_clear(&footprint->paths);
    *footprint = (struct footprint){0};
}

uint64_t footprint_add(struct footprint *footprint, const char *path)
{
    uint64_t size_bytes, look = look_at(path, &size_bytes);
    buffer_append(&footprint->paths, path, strlen(path) + 1);
    buffer_append(&footprint->paths, &look, sizeof look);
    footprint->mark += look;
    return size_bytes;
}

void footprint_add_all(struct footprint *footprint, const struct footprint *other)
{
    if (other->paths.size)
        buffer_append(&footprint->paths, other->paths.data, other->paths.size);
    footprint->paths.failed |= other->paths.failed;
    footprint->mark += other->mark;
}

bool footprint_has(const struct footprint *footprint, const char *path)
{
    FOR_EACH_PATH (known, footprint)
        if (strcmp(known, path) == 0)
            return true;
    return false;
}

bool footprint_has_unchanged(const struct footprint *footprint, const char *path)
{
    uint64_t size_bytes, look = look_at(path, &size_bytes);
    FOR_EACH_PATH (known, footprint)
        if (!footprint->paths.failed && strcmp(known, path) == 0)
            return memcmp(known + strlen(known) + 1, &look, sizeof look) == 0;
    return false;
}

uint64_t footprint_mark_now(const struct footprint *footprint)
{
    uint64_t mark = 0, size_bytes;
    FOR_EACH_PATH (path, footprint)
        mark += look_at(path, &size_bytes);
    return mark;
}

bool footprint_has_changed(const struct footprint *footprint)
{
    return footprint_mark_now(footprint) != footprint->mark;
}

/* A file server's clock may be ahead of ours, so a time far in the future is not fresh either. */
uint64_t footprint_age_ns(const char *path)
{
    struct stat status;
    struct timespec now;
    if (stat(path, &status) != 0 || clock_gettime(CLOCK_REALTIME, &now) != 0)
        return UINT64_MAX;
    double age_ns = difftime(now.tv_sec, status.st_ctim.tv_sec) * NS_PER_S +
                    (double)(now.tv_nsec - status.st_ctim.tv_nsec);
    return (uint64_t)MIN(MAX(age_ns, -age_ns), (double)INT64_MAX);
}
