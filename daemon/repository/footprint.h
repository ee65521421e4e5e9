/* daemon/repository/footprint.h: some files and folders, and how they looked when they were added.
 * Links are followed, and being absent is one way to look. Start from {0}. */
#pragma once
#include <stdint.h>

#include "base/buffer.h"

struct footprint {
    struct buffer paths; /* each with its NUL, and then its look */
    uint64_t mark;       /* sums a hash of each path and its look, so order does not matter */
};

void footprint_clear(struct footprint *footprint);
/* Add a file before reading it, so that no change can slip in between. Returns its size, or 0 if it
 * is absent. */
uint64_t footprint_add(struct footprint *footprint, const char *path);
void footprint_add_all(struct footprint *footprint, const struct footprint *other);
bool footprint_has(const struct footprint *footprint, const char *path);
/* Whether it has that one, which still looks the same. */
bool footprint_has_unchanged(const struct footprint *footprint, const char *path);

/* What `mark` would be now. It costs one stat for each path. */
uint64_t footprint_mark_now(const struct footprint *footprint);
/* Also true if memory ran out while it was made. */
bool footprint_has_changed(const struct footprint *footprint);
uint64_t footprint_hash_text(const char *text);

/* The time since the file last changed, or UINT64_MAX if it is absent. */
uint64_t footprint_age_ns(const char *path);
