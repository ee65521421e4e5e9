#include "daemon/grpc/channel.h"

#include <errno.h>
#include <sys/socket.h>

enum { TLS_RECORD_BYTES = 16 << 10 };

bool channel_begin_tls(struct channel *channel, struct certificate *certificate)
{
    static const gnutls_datum_t protocol = {(unsigned char *)"h2", 2};
    channel->certificate = certificate;
    channel->is_shaking_hands = true;
    gnutls_session_t tls;
    if (gnutls_init(&tls, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0)
        return false;
    channel->tls = tls;
    gnutls_transport_set_int(tls, channel->fd);
    gnutls_handshake_set_timeout(tls, 0); /* --max-header-time governs */
    return gnutls_priority_set_direct(tls, TLS_PRIORITIES, NULL) == 0 &&
           gnutls_alpn_set_protocols(tls, &protocol, 1, GNUTLS_ALPN_MANDATORY) == 0 &&
           certificate_install(certificate, tls);
}

bool channel_shake_hands(struct channel *channel, bool *must_write)
{
    int fault = gnutls_handshake(channel->tls);
    channel->is_shaking_hands = fault < 0;
    *must_write = fault < 0 && gnutls_record_get_direction(channel->tls);
    if (fault >= 0 || !gnutls_error_is_fatal(fault))
        return true;
    gnutls_alert_send_appropriate(channel->tls, fault);
    return false;
}

void channel_end_tls(struct channel *channel, bool says_goodbye)
{
    if (channel->tls && says_goodbye && !channel->is_shaking_hands)
        gnutls_bye(channel->tls, GNUTLS_SHUT_WR);
    if (channel->tls)
        gnutls_deinit(MOVE(channel->tls));
    certificate_free(MOVE(channel->certificate));
}

static bool would_block(ssize_t fault)
{
    return fault == GNUTLS_E_AGAIN || fault == GNUTLS_E_INTERRUPTED;
}

/* Only whole records are read, as the socket would not announce the rest of one. */
static ssize_t read_records(gnutls_session_t tls, struct iovec room)
{
    size_t total = 0;
    while (room.iov_len - total >= TLS_RECORD_BYTES) {
        ssize_t size = gnutls_record_recv(tls, (char *)room.iov_base + total, TLS_RECORD_BYTES);
        if (would_block(size))
            break;
        if (size <= 0)
            return -1;
        total += (size_t)size;
    }
    return (ssize_t)total;
}

static ssize_t write_records(gnutls_session_t tls, struct iovec run)
{
    size_t total = 0;
    while (total < run.iov_len) {
        ssize_t size = gnutls_record_send(tls, (char *)run.iov_base + total, run.iov_len - total);
        if (would_block(size))
            break;
        if (size < 0)
            return -1;
        total += (size_t)size;
    }
    return (ssize_t)total;
}

static ssize_t count_of(ssize_t result)
{
    if (result > 0)
        return result;
    return result < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

ssize_t channel_read(struct channel *channel, const struct iovec *runs, size_t count)
{
    if (channel->tls)
        return read_records(channel->tls, runs[0]);
    struct msghdr message = {.msg_iov = (struct iovec *)runs, .msg_iovlen = count};
    return count_of(recvmsg(channel->fd, &message, 0));
}

ssize_t channel_write(struct channel *channel, const struct iovec *runs, size_t count)
{
    if (channel->tls)
        return write_records(channel->tls, runs[0]);
    struct msghdr message = {.msg_iov = (struct iovec *)runs, .msg_iovlen = count};
    return count_of(sendmsg(channel->fd, &message, MSG_NOSIGNAL));
}
