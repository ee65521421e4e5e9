#include "daemon/util/text_list.h"

#include <stdlib.h>
#include <string.h>

bool text_list_append(struct text_list *list, const char *text, struct region *memory,
                      struct error *err)
{
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 4;
        const char **items = region_new(memory, capacity, sizeof *items);
        if (!items)
            return error_no_memory(err);
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
        list->capacity = capacity;
    }
    const char *copy = region_strdup(memory, text);
    if (!copy)
        return error_no_memory(err);
    list->items[list->count++] = copy;
    return true;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void text_list_sort_unique(struct text_list *list)
{
    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare_texts);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++)
        if (strcmp(list->items[i], list->items[kept - 1]) != 0)
            list->items[kept++] = list->items[i];
    list->count = kept;
}
