/* daemon/http/traffic.h: the kernel's count of a TCP connection's bytes. libmicrohttpd tells
 * nothing of headers that trickle in, or of how a reply is being read. */
#pragma once
#include <stdint.h>

struct traffic {
    uint64_t received_bytes, acknowledged_bytes;
    uint32_t least_round_trip_us;
};

struct traffic traffic_read(int fd);
