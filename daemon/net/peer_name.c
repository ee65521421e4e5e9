#include "daemon/net/peer_name.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/socket.h>

struct peer_name peer_name_of(int fd)
{
    struct peer_name name = {.text = "unknown"};
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = {.v6 = {0}};
    if (getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) != 0)
        return name;
    char host[INET6_ADDRSTRLEN];
    struct ucred process;
    name.is_local = peer.any.sa_family == AF_UNIX;
    if (peer.any.sa_family == AF_INET && inet_ntop(AF_INET, &peer.v4.sin_addr, host, sizeof host))
        snprintf(name.text, sizeof name.text, "%s:%d", host, ntohs(peer.v4.sin_port));
    else if (!name.is_local && inet_ntop(AF_INET6, &peer.v6.sin6_addr, host, sizeof host))
        snprintf(name.text, sizeof name.text, "[%s]:%d", host, ntohs(peer.v6.sin6_port));
    else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &(socklen_t){sizeof process}) == 0)
        snprintf(name.text, sizeof name.text, "pid %d", (int)process.pid);
    return name;
}
