/* daemon/grpc/methods.h: the methods that are served. */
#pragma once
#include <protobuf-c/protobuf-c.h>

#include "daemon/net/api_keys.h"

struct job;

struct method {
    const char *path;
    /* Its small message, which `handle` finds decoded. NULL if that holds tensors. */
    const ProtobufCMessageDescriptor *request;
    void (*handle)(struct job *job);
    enum right right;
    bool is_slow;    /* it is handled on a codec thread, and else on the loop */
    bool takes_many; /* messages, each with a reply */
};

/* NULL if there is none such. */
const struct method *methods_find(const char *path);
