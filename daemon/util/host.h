/* daemon/util/host.h: how much of the machine this process may use. */
#pragma once
#include <stdint.h>

struct host_limits {
    int cpus;              /* the CPU set, or the control group's quota if that is less */
    uint64_t memory_bytes; /* the machine's, or the control group's limit if that is less */
};

/* `root` goes before the paths under /proc and /sys: "" outside tests. */
struct host_limits host_limits_read(const char *root);
/* Raises the limit on open descriptors towards `wanted`, and returns it. */
uint64_t host_raise_descriptor_limit(uint64_t wanted);
