/* daemon/socket/call.h: one call of a client, and what calls see of their connection. Both belong
 * to the connection's loop. */
#pragma once
#include "daemon/net/hall.h"
#include "daemon/net/peer_name.h"
#include "daemon/socket/mappings.h"
#include "daemon/socket/outbox.h"

enum { MAX_CALLS_IN_FLIGHT = 256 };

struct peer {
    struct hall *hall;
    uint64_t client;
    struct outbox outbox;
    struct mappings mappings;
    struct task attention; /* writes, once for all that a turn of the loop brought */
    struct list calls;
    size_t n_calls;
    size_t n_unweighed; /* calls that cannot yet tell how much memory they hold */
    size_t n_undecoded; /* likewise, but with images */
    size_t held_bytes;
    bool must_close;
    struct peer_name name;
    struct pass pass; /* a local peer needs none */
};

/* Has the connection looked at before its loop sleeps. */
void peer_touch(struct peer *peer);
/* The call of that id which has yet to be answered, or NULL. */
struct call *peer_find_call(const struct peer *peer, uint64_t id);

struct call {
    struct peer *peer;
    uint64_t id;
    enum frame_type type;
    bool is_answered;

    /* The handler's, all optional. */
    char *data;                         /* room for the frame's data, which else is skipped */
    void (*start)(struct call *call);   /* once that is in, or the connection has closed */
    void (*cancel)(struct call *call);  /* hastens the answer */
    void (*release)(struct call *call); /* before it is freed */
    void *state;
    struct task task;

    struct list link;
    unsigned holds;
};

/* It has one hold, which call_answer gives up. The last call_drop frees it. */
struct call *call_new(struct peer *peer, const struct frame *frame);
void call_hold(struct call *call);
void call_drop(struct call *call);

/* Sends the final reply, which may borrow from the call. A parcel of NULL, as lack of memory gives,
 * closes the connection. */
void call_answer(struct call *call, struct parcel *parcel);
void call_answer_with(struct call *call, fields_function *put_fields, const void *subject);
void call_fail(struct call *call, const struct error *err);
/* Counts and logs the error, and makes its frame. An id of 0 is for the whole connection. Any
 * thread may call. */
struct parcel *peer_refuse(const struct peer *peer, uint64_t id, const struct error *err);

static inline struct door *call_door(const struct call *call)
{
    return call->peer->hall->door;
}

/* NULL if the frame lacks it. */
const char *call_model_name(const struct frame *frame, struct error *err);
enum { VERSION_TEXT_BYTES = 24 };
/* Writes the version's number as the repository takes it, and returns that; or NULL for none. */
const char *call_model_version(const struct frame *frame, char text[VERSION_TEXT_BYTES]);
/* 0 for none, and UINT64_MAX if it is too long to count. */
uint64_t call_timeout_ns(const struct frame *frame);
