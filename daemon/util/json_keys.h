/* daemon/util/json_keys.h: what readers of JSON settings share. */
#pragma once
#include <stdint.h>

#include "daemon/util/json_file.h"
#include "daemon/util/spelling.h"

/* Fails with "unknown KIND", and the word that was probably meant, or else all of them. */
bool known_words_refuse(const struct known_words *words, struct json_spot spot, const char *kind,
                        struct error *err);

/* "" for anything but a string. */
const char *json_spot_string(struct json_spot spot);
/* Scripts and templates write 8 as 8.0. Returns -1 for anything but a whole number from 0 up. */
int64_t json_spot_whole_number(struct json_spot spot);
/* A whole number from 1 to `highest`. */
bool json_spot_read_count(struct json_spot spot, int highest, int *count, struct error *err);
