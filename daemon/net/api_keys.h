/* daemon/net/api_keys.h: a file of API keys, of which only digests are kept. */
#pragma once
#include <stdint.h>

#include "base/error.h"

/* Each includes the ones before it. */
enum right { RIGHT_NONE, RIGHT_USE, RIGHT_MANAGE };

struct key_digest {
    uint8_t bytes[32];
};
bool key_digest_compute(const char *key, size_t length, struct key_digest *digest);

struct api_keys;

/* Messages name the file and the line, and never quote it. */
struct api_keys *api_keys_read(const char *path, struct error *err);
void api_keys_free(struct api_keys *keys);
DEFINE_OWNED(api_keys);

/* Its time does not depend on which key matches, or on how nearly. */
enum right api_keys_right(const struct api_keys *keys, const struct key_digest *digest);
