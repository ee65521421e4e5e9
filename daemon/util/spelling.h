/* daemon/util/spelling.h: which word someone meant. Offer each known word in turn. */
#pragma once
#include <stddef.h>

#include "base/error.h"

/* Start from {.typed}. */
struct spelling {
    const char *typed;
    const char *nearest; /* NULL unless one is near enough to suggest */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *word);

/* The same, for a refusal. Start from {.spelling.typed}. */
struct known_words {
    struct spelling spelling;
    char list[400];
};

void known_words_add(struct known_words *words, const char *word);
/* Records "unknown KIND", with the nearest word or else all of them. */
void known_words_explain(const struct known_words *words, const char *kind, struct error *err);
