/* client/lib/handles.h: what lies behind the handles of inferd.h. */
#pragma once
#include "client/lib/address.h"
#include "client/lib/inbox.h"
#include "client/lib/outbox.h"
#include "client/lib/watch.h"

#define NEVER UINT64_MAX

/* Requests count their ids up from 1. These are for notes, with a region's number added. */
#define ID_HELLO (UINT64_C(1) << 63)
#define ID_ADD_REGION (ID_HELLO + (UINT64_C(1) << 32))
#define ID_DROP_REGION (ID_HELLO + (UINT64_C(2) << 32))

struct inferd_client {
    char *address, *key;
    struct error error;
    struct list requests, regions;
    struct list awaiting; /* requests that lack their final reply, oldest first */
    struct list ready;    /* requests that have a result to hand over */
    uint64_t last_id;
    uint32_t last_region;
    uint64_t alarm_ns; /* no deadline comes before this */
    struct watch watch;

    /* The connection. */
    int fd; /* or -1 */
    struct dialer dialer;
    uint64_t sent_bytes;
    bool is_greeted;
    /* The ids of calls that were given up, but may still write to regions. */
    uint64_t *strays;
    size_t n_strays;
    struct outbox outbox;
    struct inbox inbox;
};

struct inferd_region {
    struct inferd_client *client;
    struct list link;
    uint32_t number;
    int fd;
    void *data;
    size_t size_bytes;
    struct error refusal; /* by this connection's daemon */
};

/* An input, or an output that is asked for. */
struct port {
    struct frame_tensor wire; /* owns the name; region and offset are those last submitted */
    void *memory;
    size_t memory_bytes;
    size_t filled_bytes; /* of an output's room, by the pieces so far */
    bool is_image;
};

struct ports {
    struct port *items;
    size_t count;
};

struct inferd_request {
    struct inferd_client *client;
    struct list link, awaiting_link, ready_link;
    void *context;

    enum frame_type type;
    char *model;
    struct ports inputs, outputs;
    uint64_t options[INFERD_OPTION_THRESHOLD_PPM + 1];
    bool is_misset; /* `error` says how */

    /* The call. */
    bool is_pending, is_cancelled, writes_regions;
    uint64_t id, deadline_ns, next_row;
    int timeout_ms;
    struct parcel parcel;
    void *head;
    size_t head_capacity, parts_capacity;

    /* Results that are yet to be handed over: the replies, then the failure if it has a code. */
    struct reply *first_reply, *last_reply;
    struct error failure;

    /* The result that was handed over. */
    enum inferd_code code;
    struct reply *reply, *spare_reply;
    struct error error;
};

static inline bool client_shares_memory(const struct inferd_client *client)
{
    return !address_is_tcp(client->address);
}
