/* daemon/http/tls.h: the TLS side of one of libmicrohttpd's connections. Start from {0}. */
#pragma once
#include <microhttpd.h>

#include "daemon/net/certificate.h"

struct tls {
    gnutls_session_t session; /* NULL on a plain connection */
    struct certificate *certificate;
    int finished_messages;
    bool is_established;
};

/* For MHD_OPTION_ARRAY. */
const struct MHD_OptionItem *tls_options(bool is_used);

/* Call it as the connection starts. Takes the reference. */
bool tls_begin(struct tls *tls, struct MHD_Connection *mhd, struct certificate *certificate);
void tls_clear(struct tls *tls);
