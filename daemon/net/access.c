#include "daemon/net/access.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/mem.h"
#include "protocol/key_text.h"

struct secrets {
    struct api_keys *keys;           /* or NULL */
    struct certificate *certificate; /* or NULL */
    bool is_for_grpc_alone;          /* the certificate */
};

struct access {
    pthread_mutex_t lock;
    struct secrets current;
    atomic_uint generation; /* 0 while there are no keys */
    bool has_tls, has_https, lends_shm;

    struct reload_party party;
    struct secrets next;
    const struct settings *next_settings;
};

/* Reading. */

static void secrets_clear(struct secrets *secrets)
{
    api_keys_free(MOVE(secrets->keys));
    certificate_free(MOVE(secrets->certificate));
}

/* A credential that cannot be looked at counts as present, so that the fault opens no door. */
static const char *find_file(const char *named, const char *credential, char path[PATH_MAX])
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    if (named || !folder)
        return named;
    snprintf(path, PATH_MAX, "%s/%s", folder, credential);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT ? path
                                                                                        : NULL;
}

static bool choose_for_grpc(struct secrets *secrets, const struct settings *settings,
                            const char **chain, const char **key, struct error *err)
{
    if (*chain)
        return !settings->grpc_cert_file || strcmp(settings->grpc_cert_file, *chain) == 0 ||
               error_set(err, ERROR_INVALID,
                         "--tls-cert holds for gRPC too, so drop it or --grpc-server-cert");
    *chain = settings->grpc_cert_file;
    *key = settings->grpc_key_file;
    secrets->is_for_grpc_alone = true;
    return (*chain && *key) ||
           error_set(err, ERROR_INVALID,
                     "--grpc-use-ssl needs --grpc-server-cert and --grpc-server-key");
}

static bool secrets_read(struct secrets *secrets, const struct settings *settings,
                         struct error *err)
{
    char paths[3][PATH_MAX];
    const char *keys = find_file(settings->api_keys_file, "inferd.api-keys", paths[0]);
    const char *chain = find_file(settings->tls_cert_file, "inferd.tls-cert", paths[1]);
    const char *key = find_file(settings->tls_key_file, "inferd.tls-key", paths[2]);
    if (!chain != !key)
        return error_set(err, ERROR_INVALID,
                         "TLS needs both --tls-cert and --tls-key, or their credentials");
    if (settings->grpc_needs_tls && !choose_for_grpc(secrets, settings, &chain, &key, err))
        return false;
    if (keys && !(secrets->keys = api_keys_read(keys, err))) {
        error_prefix(err, "API keys");
        return false;
    }
    if (chain && !(secrets->certificate = certificate_read(chain, key, err))) {
        error_prefix(err, "TLS");
        return false;
    }
    return true;
}

static bool prepare(struct reload_party *party, const struct settings *next, struct error *err)
{
    struct access *access = CONTAINER_OF(party, struct access, party);
    SCOPED(secrets) read = {0};
    if (!secrets_read(&read, next, err))
        return false;
    if (access->current.keys && !read.keys)
        return error_set(err, ERROR_INVALID, "turning API keys off needs a restart");
    if (access->has_tls != (read.certificate != NULL) ||
        access->current.is_for_grpc_alone != read.is_for_grpc_alone)
        return error_set(err, ERROR_INVALID, "turning TLS on or off needs a restart");
    access->next =
        (struct secrets){MOVE(read.keys), MOVE(read.certificate), read.is_for_grpc_alone};
    access->next_settings = next;
    return true;
}

static void conclude(struct reload_party *party, bool is_accepted)
{
    struct access *access = CONTAINER_OF(party, struct access, party);
    if (is_accepted) {
        pthread_mutex_lock(&access->lock);
        struct secrets last = access->current;
        access->current = access->next;
        access->next = last;
        atomic_fetch_add(&access->generation, access->current.keys != NULL);
        pthread_mutex_unlock(&access->lock);
        log_configure(access->next_settings->log_format, access->next_settings->log_level);
    }
    secrets_clear(&access->next);
}

struct access *access_new(const struct settings *settings, struct error *err)
{
    OWNED(access) *access = mem_new(1, sizeof *access);
    if (!access) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&access->lock, NULL);
    access->party = (struct reload_party){.prepare = prepare, .conclude = conclude};
    if (!secrets_read(&access->current, settings, err))
        return NULL;
    access->generation = access->current.keys != NULL;
    access->lends_shm = settings->allows_client_shm;
    access->has_tls = access->current.certificate;
    access->has_https = access->has_tls && !access->current.is_for_grpc_alone;
    return MOVE(access);
}

void access_free(struct access *access)
{
    if (!access)
        return;
    secrets_clear(&access->current);
    pthread_mutex_destroy(&access->lock);
    mem_free(access);
}

struct reload_party *access_party(struct access *access)
{
    return &access->party;
}

/* Checking. */

static void set_key(struct pass *pass, const char *key, size_t length)
{
    *pass = (struct pass){.has_key = length > 0};
    /* One that is too long keeps a digest of zeros, which no key has. */
    if (length && length <= KEY_MOST_BYTES)
        pass->has_key = key_digest_compute(key, length, &pass->digest);
}

void pass_set_key(struct pass *pass, const char *key)
{
    set_key(pass, key, key ? strlen(key) : 0);
}

void pass_set_bearer(struct pass *pass, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    bool is_bearer = authorization && strncasecmp(authorization, scheme, strlen(scheme)) == 0;
    const char *key = is_bearer ? authorization + strlen(scheme) : "";
    key += strspn(key, " \t");
    size_t length = strlen(key);
    while (length && strchr(" \t", key[length - 1]))
        length--;
    set_key(pass, key, length);
}

bool access_has_keys(const struct access *access)
{
    return atomic_load(&access->generation) != 0;
}

bool access_check(struct access *access, struct pass *pass, enum right needed, struct error *err)
{
    unsigned generation = atomic_load(&access->generation);
    if (generation == 0 || needed == RIGHT_NONE)
        return true;
    if (!pass->has_key)
        return error_set(err, ERROR_UNAUTHENTICATED, "this server needs an API key");
    if (pass->generation != generation) {
        pthread_mutex_lock(&access->lock);
        pass->right = api_keys_right(access->current.keys, &pass->digest);
        pthread_mutex_unlock(&access->lock);
        pass->generation = generation;
    }
    if (pass->right == RIGHT_NONE)
        return error_set(err, ERROR_UNAUTHENTICATED, "the API key is not one of this server's");
    return pass->right >= needed ||
           error_set(err, ERROR_FORBIDDEN,
                     "this API key may not load or unload models, or manage shared memory; that "
                     "needs one marked 'manage'");
}

bool access_has_tls(const struct access *access)
{
    return access->has_tls;
}

bool access_has_https(const struct access *access)
{
    return access->has_https;
}

struct certificate *access_certificate(struct access *access)
{
    pthread_mutex_lock(&access->lock);
    struct certificate *certificate = access->current.certificate;
    if (certificate)
        certificate_retain(certificate);
    pthread_mutex_unlock(&access->lock);
    return certificate;
}

void access_note_exposure(const struct access *access, const char *what)
{
    if (!access_has_keys(access))
        log_warning("other machines can reach %s, and without --api-keys anyone there may use and "
                    "manage the models%s",
                    what, access->lends_shm ? ", and read and write /dev/shm" : "");
}
