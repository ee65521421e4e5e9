/* daemon/grpc/channel.h: a connected socket that never blocks, with TLS or without. */
#pragma once
#include <sys/uio.h>

#include "daemon/net/certificate.h"

/* Set the descriptor, and leave the rest zero. */
struct channel {
    int fd;
    gnutls_session_t tls; /* or NULL */
    struct certificate *certificate;
    bool is_shaking_hands;
};

/* Takes the reference. */
bool channel_begin_tls(struct channel *channel, struct certificate *certificate);
/* Goes on with the handshake as far as the socket allows. Fails if it cannot end well. */
bool channel_shake_hands(struct channel *channel, bool *must_write);
/* Frees what TLS needed, and leaves the descriptor open. */
void channel_end_tls(struct channel *channel, bool says_goodbye);

/* These give the count of bytes, which is 0 if the socket would block, or -1 once the connection
 * is lost. With TLS they take one run only, and a read needs room for more than 16 KiB. */
ssize_t channel_read(struct channel *channel, const struct iovec *runs, size_t count);
ssize_t channel_write(struct channel *channel, const struct iovec *runs, size_t count);
