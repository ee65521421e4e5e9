#include "daemon/repository/landing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/blob.h"
#include "base/clock.h"

enum writing { WRITING_NONE, WRITING_OPEN, WRITING_WITH_HOLES };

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

/* Whether any process has the file open for writing. Linux tells only a file's owner and root, and
 * only on a local file system; otherwise the answer is WRITING_NONE. */
static enum writing find_writer(const char *path)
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

static bool is_draft_name(const char *other, const char *name)
{
    size_t length = strlen(name);
    other += *other == '.';
    return strncmp(other, name, length) == 0 && other[length + (other[length] == '_')] == '.';
}

/* Whether a file that is to replace this one is being written beside it. rsync and the clients of
 * object stores name theirs .NAME.*, NAME.* or NAME_.*. */
static bool has_draft(const char *path)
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
        is_found = footprint_age_ns(other) < LONGEST_PAUSE_NS || find_writer(other) != WRITING_NONE;
    }
    closedir(listing);
    return is_found;
}

/* The model's own file is small, so it comes before its weights or right after them. Weights can
 * be long on their way, and out of our sight. */
static uint64_t patience_for(const struct landing *landing, enum file_role role)
{
    return role == FILE_WEIGHTS ? 15 * landing->poll_interval_ns
                                : 3 * landing->poll_interval_ns / 2;
}

/* Nothing in a model's file tells which weights are its own. So when only some of the files have
 * just been replaced, the rest get time to follow. */
static bool is_half_replaced(struct landing *landing, const char *path, enum file_role role)
{
    if (footprint_has_unchanged(landing->replaced, path)) {
        landing->patience_ns = MAX(landing->patience_ns, patience_for(landing, role));
    } else {
        uint64_t age_ns = footprint_age_ns(path);
        landing->quiet_ns = landing->has_new_file ? MIN(landing->quiet_ns, age_ns) : age_ns;
        landing->has_new_file = true;
    }
    return landing->has_new_file && landing->quiet_ns < landing->patience_ns;
}

static const char *find_reason_to_wait(struct landing *landing, const char *path,
                                       enum file_role role)
{
    enum writing writing = find_writer(path);
    if (writing == WRITING_WITH_HOLES || (writing == WRITING_OPEN && !landing->is_vouched_for))
        return "is still open for writing";
    if (landing->is_vouched_for)
        return NULL;
    /* The old weights would pass for those of a model's file that has landed first. */
    if (role == FILE_WEIGHTS && has_draft(path))
        return "is about to be replaced by a copy that is being written beside it";
    /* Only the model names its weights, so a poll may not have had two looks at them. */
    if (role == FILE_WEIGHTS && landing->polled && !footprint_has(landing->polled, path) &&
        footprint_age_ns(path) < landing->poll_interval_ns / 2)
        return "may still be being written";
    if (landing->replaced && is_half_replaced(landing, path, role))
        return "and the model's other files have not all been replaced; waiting for the rest";
    return NULL;
}

bool landing_check(struct landing *landing, const char *path, enum file_role role,
                   struct error *err)
{
    const char *reason = find_reason_to_wait(landing, path, role);
    return !reason || error_set(err, ERROR_UNAVAILABLE, "%s %s", path, reason);
}
