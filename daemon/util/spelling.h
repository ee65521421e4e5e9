/* daemon/util/spelling.h: which word someone meant. Offer each known word in turn. */
#pragma once
#include <stddef.h>

/* Start from {.typed}. */
struct spelling {
    const char *typed;
    const char *nearest; /* NULL unless one is near enough to suggest */
    size_t distance;
};

void spelling_offer(struct spelling *spelling, const char *word);
