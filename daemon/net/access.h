/* daemon/net/access.h: who may do what over TCP, whatever the protocol: the API keys and the TLS
 * certificate that are in force. A reload reads both again. Any thread may call. */
#pragma once
#include "daemon/net/api_keys.h"
#include "daemon/net/certificate.h"
#include "daemon/repository/repository.h"

struct access;

/* Reads the files that the settings name, or else those among systemd's credentials. */
struct access *access_new(const struct settings *settings, struct error *err);
void access_free(struct access *access);
DEFINE_OWNED(access);
/* For repository_add_party. It also puts the log's new settings to use. */
struct reload_party *access_party(struct access *access);

/* What a client has shown. {0} is no key. A connection may keep one: it notices a revocation. */
struct pass {
    bool has_key;
    struct key_digest digest;
    enum right right;
    unsigned generation; /* of the keys that gave that right */
};

void pass_set_key(struct pass *pass, const char *key);
/* Takes the key from the value of an Authorization header, which may be NULL. */
void pass_set_bearer(struct pass *pass, const char *authorization);

bool access_has_keys(const struct access *access);
/* Fails with ERROR_UNAUTHENTICATED or ERROR_FORBIDDEN. Without keys, all may do everything. */
bool access_check(struct access *access, struct pass *pass, enum right needed, struct error *err);

/* gRPC asks the first and HTTP the second, as --grpc-use-ssl leaves HTTP plain. Neither changes
 * while the daemon runs. */
bool access_has_tls(const struct access *access);
bool access_has_https(const struct access *access);
/* A reference, or NULL if there is no TLS. */
struct certificate *access_certificate(struct access *access);

/* Call it for a listener that other machines can reach. Warns if there are no keys. */
void access_note_exposure(const struct access *access, const char *what);
