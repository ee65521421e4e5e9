/* daemon/vision/labels.h: the names of a model's classes. */
#pragma once
#include "base/error.h"
#include "base/region.h"

enum { LABELS_MAX_BYTES = 8 << 20, LABELS_MAX_COUNT = 1 << 20 };

/* {0} has none. The names are UTF-8, and lie in the region that they were read into. */
struct labels {
    const char *const *names; /* by index; "" where a class has none */
    size_t count;
};

/* Reads one label a line, from a text file as people save it. Messages begin with the path. */
bool labels_read(struct labels *labels, const char *path, struct region *memory, struct error *err);
/* The same from text whose lines end in "\n". It is cut up, and must last as long as the labels. */
bool labels_split(struct labels *labels, char *text, struct region *memory, struct error *err);

/* Some files skip classes, and begin each line with its class's number. If this is one, and its
 * numbers lie below `n_classes` (unless that is 0), puts its labels in their places. That takes
 * memory for every class, so it is not done for more than LABELS_MAX_COUNT. */
bool labels_follow_numbers(struct labels *labels, size_t n_classes, struct region *memory,
                           struct error *err);
/* That many names, all "". */
const char **labels_new_names(size_t count, struct region *memory);

/* NULL if that class has no label. */
static inline const char *labels_get(const struct labels *labels, size_t index)
{
    return index < labels->count && labels->names[index][0] ? labels->names[index] : NULL;
}
