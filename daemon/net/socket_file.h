/* daemon/net/socket_file.h: claiming the path of a Unix socket, and giving it up. */
#pragma once
#include <sys/types.h>

#include "base/error.h"

/* Who may connect. With {0} the umask decides. */
struct socket_rights {
    int mode;          /* 0 for 660 if there is a group */
    const char *group; /* a name or a number */
};

bool socket_file_find_group(const char *name, gid_t *id, struct error *err);

/* Returns a non-blocking listening socket, or -1. It replaces a socket that nobody listens on, and
 * leaves anything else alone. */
int socket_file_listen(const char *path, struct socket_rights rights, ino_t *file,
                       struct error *err);
/* Removes the file, unless another has taken its name. */
void socket_file_remove(const char *path, ino_t file);
