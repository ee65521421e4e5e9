#include "daemon/net/certificate.h"

#include <gnutls/x509.h>
#include <stdio.h>
#include <string.h>

#include "base/blob.h"
#include "base/mem.h"
#include "daemon/util/log.h"

enum { MAX_FILE_BYTES = 1 << 20 };

struct certificate {
    atomic_size_t references;
    gnutls_certificate_credentials_t credentials;
    time_t expiry;
};

static bool has_text(const struct blob *file, const char *text)
{
    return strstr((const char *)file->bytes, text);
}

/* GnuTLS has one obscure message for all that is not the right kind of PEM. */
static struct blob *read_pem(const char *path, const char *kind, struct error *err)
{
    OWNED(blob) *file = blob_read(path, err);
    char marker[32];
    snprintf(marker, sizeof marker, "%s-----", kind);
    if (file && file->size <= MAX_FILE_BYTES && has_text(file, marker))
        return MOVE(file);
    if (file)
        error_record(err, ERROR_INVALID, "it must be a PEM file with a -----BEGIN %s block",
                     marker);
    error_prefix(err, "%s", path);
    return NULL;
}

static gnutls_datum_t datum_of(struct blob *file)
{
    return (gnutls_datum_t){file->bytes, (unsigned)file->size};
}

static bool read_pair(struct certificate *certificate, const char *chain_path, const char *key_path,
                      struct error *err)
{
    OWNED(blob) *chain = read_pem(chain_path, "CERTIFICATE", err);
    OWNED(blob) *key = chain ? read_pem(key_path, "PRIVATE KEY", err) : NULL;
    if (!key)
        return false;
    if (has_text(key, "ENCRYPTED PRIVATE KEY-----") || has_text(key, "Proc-Type: 4,ENCRYPTED"))
        return error_set(err, ERROR_INVALID,
                         "%s: the key has a passphrase; remove it with openssl pkey", key_path);
    gnutls_datum_t chain_text = datum_of(chain), key_text = datum_of(key);
    int fault = gnutls_certificate_set_x509_key_mem2(certificate->credentials, &chain_text,
                                                     &key_text, GNUTLS_X509_FMT_PEM, NULL, 0);
    explicit_bzero(key->bytes, key->size);
    if (fault == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        return error_set(err, ERROR_INVALID,
                         "the key in %s does not belong to the first certificate in %s", key_path,
                         chain_path);
    return fault >= 0 || error_set(err, ERROR_INVALID, "%s or %s is damaged: %s", chain_path,
                                   key_path, gnutls_strerror(fault));
}

/* Only a warning, as this machine's clock may be what is wrong. */
static bool read_dates(struct certificate *certificate, const char *path, struct error *err)
{
    gnutls_x509_crt_t *chain;
    unsigned length;
    if (gnutls_certificate_get_x509_crt(certificate->credentials, 0, &chain, &length) < 0)
        return error_no_memory(err);
    certificate->expiry = gnutls_x509_crt_get_expiration_time(chain[0]);
    if (certificate->expiry < time(NULL))
        log_warning("the certificate in %s has expired", path);
    else if (gnutls_x509_crt_get_activation_time(chain[0]) > time(NULL))
        log_warning("the certificate in %s is not valid yet", path);
    for (unsigned i = 0; i < length; i++)
        gnutls_x509_crt_deinit(chain[i]);
    gnutls_free(chain);
    return true;
}

struct certificate *certificate_read(const char *chain_path, const char *key_path,
                                     struct error *err)
{
    OWNED(certificate) *certificate = mem_new(1, sizeof *certificate);
    if (certificate)
        certificate->references = 1;
    if (!certificate || gnutls_certificate_allocate_credentials(&certificate->credentials) < 0) {
        error_no_memory(err);
        return NULL;
    }
    bool ok = read_pair(certificate, chain_path, key_path, err) &&
              read_dates(certificate, chain_path, err);
    return ok ? MOVE(certificate) : NULL;
}

struct certificate *certificate_retain(struct certificate *certificate)
{
    atomic_fetch_add(&certificate->references, 1);
    return certificate;
}

void certificate_free(struct certificate *certificate)
{
    if (!certificate || atomic_fetch_sub(&certificate->references, 1) > 1)
        return;
    if (certificate->credentials)
        gnutls_certificate_free_credentials(certificate->credentials);
    mem_free(certificate);
}

bool certificate_install(const struct certificate *certificate, gnutls_session_t session)
{
    return gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials) == 0;
}

time_t certificate_expiry(const struct certificate *certificate)
{
    return certificate->expiry;
}
