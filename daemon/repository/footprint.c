#include "daemon/repository/footprint.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/blob.h"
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

/* Network file systems refuse leases for reasons of their own. */
static bool is_local(int fd)
{
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
    struct statfs system;
    if (fstatfs(fd, &system) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    return false;
}

enum writing footprint_find_writer(const char *path)
{
    uint64_t size_bytes;
    struct error ignored;
    int fd = blob_open(path, &size_bytes, &ignored);
    if (fd < 0)
        return WRITING_NONE;
    /* A writer rules out a read lease. If we do get one, its breaking must not end us by SIGIO. */
    enum writing writing = WRITING_NONE;
    if (is_local(fd) && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 &&
        errno == EAGAIN)
        writing =
            (uint64_t)lseek(fd, 0, SEEK_HOLE) < size_bytes ? WRITING_WITH_HOLES : WRITING_OPEN;
    close(fd);
    return writing;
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

static bool is_draft_name(const char *other, const char *name)
{
    size_t length = strlen(name);
    other += *other == '.';
    return strncmp(other, name, length) == 0 && other[length + (other[length] == '_')] == '.';
}

bool footprint_has_draft(const char *path)
{
    static const uint64_t LONGEST_PAUSE_NS = 3 * NS_PER_S; /* of a writer that we cannot see */
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char other[PATH_MAX + NAME_MAX];
    snprintf(other, sizeof other, "%.*s.", (int)(name - path), path);
    DIR *listing = opendir(other);
    if (!listing)
        return false;
    bool is_found = false;
    for (const struct dirent *item; !is_found && (item = readdir(listing));) {
        if (!is_draft_name(item->d_name, name))
            continue;
        snprintf(other, sizeof other, "%.*s%s", (int)(name - path), path, item->d_name);
        is_found = footprint_age_ns(other) < LONGEST_PAUSE_NS ||
                   footprint_find_writer(other) != WRITING_NONE;
    }
    closedir(listing);
    return is_found;
}
