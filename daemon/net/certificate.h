/* daemon/net/certificate.h: a TLS certificate chain with its private key. A connection holds a
 * reference to the one that it began with, so a renewal disturbs none. */
#pragma once
#include <gnutls/gnutls.h>

#include "base/error.h"

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct certificate;

/* Both files are PEM, and may be the same one. Warns if the dates do not hold. */
struct certificate *certificate_read(const char *chain_path, const char *key_path,
                                     struct error *err);
struct certificate *certificate_retain(struct certificate *certificate);
/* Drops a reference. */
void certificate_free(struct certificate *certificate);
DEFINE_OWNED(certificate);

/* Has a session that is yet to shake hands present it. */
bool certificate_install(const struct certificate *certificate, gnutls_session_t session);
time_t certificate_expiry(const struct certificate *certificate);
