#include "daemon/http/traffic.h"

#include <netinet/in.h>

/* It has these counts, and clashes with the <netinet/tcp.h> that libuv includes. */
#include <linux/tcp.h>

struct traffic traffic_read(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return (struct traffic){info.tcpi_bytes_received, info.tcpi_bytes_acked, info.tcpi_min_rtt};
}
