#include "daemon/http/tls.h"

#include <gnutls/abstract.h>

/* libmicrohttpd will not start without a certificate or a callback for one, and can replace
 * neither. So it gets this, and each session gets credentials of ours in its place. */
static int offer_nothing(gnutls_session_t session UNUSED, const gnutls_datum_t *issuers UNUSED,
                         int n_issuers UNUSED, const gnutls_pk_algorithm_t *algorithms UNUSED,
                         int n_algorithms UNUSED, gnutls_pcert_st **chain UNUSED,
                         unsigned *length UNUSED, gnutls_privkey_t *key UNUSED)
{
    return -1;
}

const struct MHD_OptionItem *tls_options(bool is_used)
{
    static const struct MHD_OptionItem options[] = {
        {MHD_OPTION_HTTPS_CERT_CALLBACK, 0, (void *)offer_nothing},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    return is_used ? options : &options[COUNT_OF(options) - 1];
}

/* The handshake is over once a Finished message has gone each way. */
static int on_finished(gnutls_session_t session, unsigned type UNUSED, unsigned when UNUSED,
                       unsigned is_incoming UNUSED, const gnutls_datum_t *message UNUSED)
{
    struct tls *tls = gnutls_db_get_ptr(session);
    tls->is_established = ++tls->finished_messages >= 2;
    return 0;
}

bool tls_begin(struct tls *tls, struct MHD_Connection *mhd, struct certificate *certificate)
{
    tls->certificate = certificate;
    tls->session = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    gnutls_db_set_ptr(tls->session, tls); /* libmicrohttpd may use the session's own pointer */
    gnutls_handshake_set_hook_function(tls->session, GNUTLS_HANDSHAKE_FINISHED, GNUTLS_HOOK_POST,
                                       on_finished);
    return certificate_install(certificate, tls->session);
}

void tls_clear(struct tls *tls)
{
    certificate_free(tls->certificate);
    *tls = (struct tls){0};
}
