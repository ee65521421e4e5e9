#include "daemon/net/api_keys.h"

#include <gnutls/crypto.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/util/text_file.h"
#include "protocol/key_text.h"

enum { MAX_KEYS = 1024 }; /* every request is compared with all */

struct api_keys {
    size_t count;
    struct api_key {
        struct key_digest digest;
        enum right right;
    } items[MAX_KEYS];
};

bool key_digest_compute(const char *key, size_t length, struct key_digest *digest)
{
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, key, length, digest->bytes) == 0;
}

void api_keys_free(struct api_keys *keys)
{
    mem_free(keys);
}

enum right api_keys_right(const struct api_keys *keys, const struct key_digest *digest)
{
    unsigned right = RIGHT_NONE;
    for (const struct api_key *key = keys->items; key < keys->items + keys->count; key++)
        right |= key->right * (gnutls_memcmp(&key->digest, digest, sizeof *digest) == 0);
    return (enum right)right;
}

static bool add_key(struct api_keys *keys, const struct key_line *line, struct error *err)
{
    if (keys->count == MAX_KEYS)
        return error_set(err, ERROR_INVALID, "there may be %d keys at most", MAX_KEYS);
    struct api_key key = {.right = line->manages ? RIGHT_MANAGE : RIGHT_USE};
    if (!key_digest_compute(line->key, strlen(line->key), &key.digest))
        return error_no_memory(err);
    if (api_keys_right(keys, &key.digest) != RIGHT_NONE)
        return error_set(err, ERROR_INVALID, "an earlier line has the same key; remove one");
    keys->items[keys->count++] = key;
    return true;
}

static bool add_keys(struct api_keys *keys, char *text, const char *path, struct error *err)
{
    struct key_reader reader = {.rest = text, .size = strlen(text)};
    struct key_line line;
    bool ok = true;
    while (ok && (ok = key_reader_next(&reader, &line, err)) && line.key)
        ok = add_key(keys, &line, err);
    if (!ok)
        error_prefix(err, "%s:%zu", path, reader.line_number);
    else if (keys->count == 0)
        return error_set(err, ERROR_INVALID,
                         "%s holds no key; add one with: openssl rand -hex 32 >>%s", path, path);
    return ok;
}

struct api_keys *api_keys_read(const char *path, struct error *err)
{
    SCOPED(region) memory = {0};
    char *text = text_file_read(path, &memory, err);
    if (!text)
        return NULL;
    OWNED(api_keys) *keys = mem_new(1, sizeof *keys);
    bool ok = keys ? add_keys(keys, text, path, err) : error_no_memory(err);
    return ok ? MOVE(keys) : NULL;
}
