#include "base/region.h"

#include <stdint.h>
#include <string.h>

#include "base/checked.h"
#include "base/macros.h"
#include "base/mem.h"

/* For tests: no two objects share a block. */
#ifndef REGION_EXACT_BLOCKS
#define REGION_EXACT_BLOCKS 0
#endif

enum { FIRST_BLOCK_BYTES = 2048, LARGEST_BLOCK_BYTES = 65536 };

struct region_block {
    struct region_block *next;
    size_t used, capacity;
    max_align_t storage[];
};

void *region_new(struct region *region, size_t count, size_t size)
{
    size_t bytes;
    if (!checked_mul(count, size, &bytes) || bytes > PTRDIFF_MAX)
        return NULL;
    bytes = REGION_EXACT_BLOCKS ? bytes : round_up(bytes, _Alignof(max_align_t));

    struct region_block *block = region->blocks;
    if (!block || bytes > block->capacity - block->used) {
        size_t usual = block ? MIN(2 * block->capacity, LARGEST_BLOCK_BYTES) : FIRST_BLOCK_BYTES;
        size_t capacity = REGION_EXACT_BLOCKS ? bytes : MAX(bytes, usual);
        block = mem_new(1, sizeof *block + capacity);
        if (!block)
            return NULL;
        block->next = region->blocks;
        block->capacity = capacity;
        region->blocks = block;
    }
    block->used += bytes;
    return (char *)block->storage + block->used - bytes;
}

void *region_copy(struct region *region, const void *items, size_t count, size_t size)
{
    void *copy = region_new(region, count, size);
    if (copy && count && size)
        memcpy(copy, items, count * size);
    return copy;
}

char *region_strndup(struct region *region, const char *text, size_t length)
{
    char *copy = region_new(region, length + 1, 1);
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

char *region_strdup(struct region *region, const char *text)
{
    return region_strndup(region, text, strlen(text));
}

void region_clear(struct region *region)
{
    while (region->blocks) {
        struct region_block *block = region->blocks;
        region->blocks = block->next;
        mem_free(block);
    }
}
