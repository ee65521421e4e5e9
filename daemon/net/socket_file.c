#include "daemon/net/socket_file.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { LOCK_TRIES = 100, LOCK_PAUSE_US = 2000 };

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Keeps two daemons that start together from taking each other's socket for stale. Anyone can hold
 * a folder's lock, so we don't wait long. Returns the descriptor to close, or -1. */
static int lock_folder(struct sockaddr_un address)
{
    int fd = open(dirname(address.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; fd >= 0 && i < LOCK_TRIES && flock(fd, LOCK_EX | LOCK_NB) != 0; i++)
        usleep(LOCK_PAUSE_US);
    return fd;
}

static bool remove_stale(const struct sockaddr_un *address, struct error *err)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0)
        return true; /* if it is more than absent, bind will say */
    if (!S_ISSOCK(status.st_mode))
        return error_set(err, ERROR_IO, "a file is there that is not a socket");
    int probe = new_socket();
    if (probe < 0)
        return error_set(err, ERROR_IO, "%m");
    int fault = connect(probe, (const struct sockaddr *)address, sizeof *address) ? errno : 0;
    close(probe);
    if (fault == 0 || fault == EAGAIN)
        return error_set(err, ERROR_IO, "another process is listening there");
    if (fault != ECONNREFUSED)
        return error_set(err, ERROR_IO, "%s", strerror(fault));
    return unlink(address->sun_path) == 0 || error_set(err, ERROR_IO, "%m");
}

bool socket_file_find_group(const char *name, gid_t *id, struct error *err)
{
    const struct group *group = getgrnam(name);
    char *end;
    unsigned long long number = strtoull(name, &end, 10);
    *id = group ? group->gr_gid : (gid_t)number;
    return group || (end != name && !*end && number < (gid_t)-1) ||
           error_set(err, ERROR_INVALID, "--socket-group: there is no group '%s'", name);
}

static bool grant(const char *path, struct socket_rights rights, struct error *err)
{
    gid_t group;
    if (rights.group && !socket_file_find_group(rights.group, &group, err))
        return false;
    if (rights.group && lchown(path, (uid_t)-1, group) != 0)
        return error_set(err, ERROR_IO, "--socket-group: %m; the daemon's user must be in '%s'",
                         rights.group);
    mode_t mode = rights.mode ? (mode_t)rights.mode : 0660;
    return (!rights.mode && !rights.group) || chmod(path, mode) == 0 ||
           error_set(err, ERROR_IO, "--socket-mode: %m");
}

/* Nobody can connect before it listens, so the rights hold from the first client on. */
static bool open_up(int fd, const char *path, struct socket_rights rights, ino_t *file,
                    struct error *err)
{
    struct stat status;
    if (!grant(path, rights, err))
        return false;
    if (listen(fd, SOMAXCONN) != 0 || lstat(path, &status) != 0)
        return error_set(err, ERROR_IO, "%m");
    *file = status.st_ino;
    return true;
}

static int bind_and_listen(const struct sockaddr_un *address, struct socket_rights rights,
                           ino_t *file, struct error *err)
{
    int fd = new_socket();
    if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof *address) != 0)
        error_record(err, ERROR_IO, "%m");
    else if (open_up(fd, address->sun_path, rights, file, err))
        return fd;
    else
        unlink(address->sun_path);
    if (fd >= 0)
        close(fd);
    return -1;
}

int socket_file_listen(const char *path, struct socket_rights rights, ino_t *file,
                       struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof address.sun_path) {
        error_record(err, ERROR_INVALID, "the socket's path '%s' must have 1 to %zu bytes", path,
                     sizeof address.sun_path - 1);
        return -1;
    }
    memcpy(address.sun_path, path, length + 1);
    int lock = lock_folder(address);
    int fd = remove_stale(&address, err) ? bind_and_listen(&address, rights, file, err) : -1;
    if (lock >= 0)
        close(lock);
    if (fd < 0)
        error_prefix(err, "cannot listen on %s", path);
    return fd;
}

void socket_file_remove(const char *path, ino_t file)
{
    struct stat status;
    if (lstat(path, &status) == 0 && status.st_ino == file)
        unlink(path);
}
