/* daemon/grpc/session.h: one connection's HTTP/2, without I/O: it is given the bytes that came, and
 * gathers those to send. It belongs to its loop's thread. */
#pragma once
#include "daemon/grpc/heading.h"
#include "daemon/grpc/peer.h"
#include "daemon/net/pace.h"

struct session {
    struct grpc_peer peer;

    struct heading heading;
    bool has_preface, is_in_heading;
    int32_t frame_stream_id; /* of the DATA frame that is arriving */
    size_t frame_left_bytes; /* of that, or 0 if it is padded */
    enum { FAREWELL_NONE, FAREWELL_ANNOUNCED, FAREWELL_SAID } farewell;
    struct scroll_cursor written;
    struct pace opening, reading; /* the client's */
};

/* Set the peer's hall, client, name, is_surplus, copies_output and attention.run first, and leave
 * the rest zero. Close it even if this fails. */
bool session_open(struct session *session);
/* Cancels its calls. Go on calling session_advance when it is touched, until it has ended. */
void session_close(struct session *session);
bool session_has_ended(const struct session *session);

/* Where the next bytes would be copied to, if they are many; else empty. */
struct iovec session_room(const struct session *session);
/* Fails if the connection must close at once. */
bool session_receive(struct session *session, const char *bytes, size_t size);
/* Not while it has too many answers to frames that the client does not read. */
bool session_wants_input(const struct session *session);

/* Starts and ends what it can, and gathers output. Fails if the connection must close at once. */
bool session_advance(struct session *session);
/* What is to be written next. Returns the count of runs. */
size_t session_output(const struct session *session, struct iovec *runs, size_t most);
/* Follow it with session_advance. */
void session_wrote(struct session *session, size_t size);
/* Whether both sides have said all, so that the connection should close. */
bool session_is_over(const struct session *session);

/* Asks the client to take its next calls elsewhere. Those that it has begun are served. */
void session_send_away(struct session *session);
/* Ends every call with that error, and says farewell. */
void session_dismiss(struct session *session, const struct error *why);
/* Ends the calls that are overdue. Fails, having counted why, if the connection must close. */
bool session_check_time(struct session *session, uint64_t now_ns);
