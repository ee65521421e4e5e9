/* daemon/util/text_list.h: a growing list of strings in a region. Start from {0}. */
#pragma once
#include "base/error.h"
#include "base/region.h"

struct text_list {
    const char **items;
    size_t count, capacity;
};

/* Copies the text. */
bool text_list_append(struct text_list *list, const char *text, struct region *memory,
                      struct error *err);
void text_list_sort_unique(struct text_list *list);
