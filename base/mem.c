#include "base/mem.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/macros.h"
#include "base/poison.h"

static _Atomic uint64_t allocations, doomed_allocation;

static bool may_allocate(size_t count, size_t size, size_t *size_bytes)
{
    uint64_t number = atomic_fetch_add_explicit(&allocations, 1, memory_order_relaxed) + 1;
    if (number == atomic_load_explicit(&doomed_allocation, memory_order_relaxed) ||
        !checked_mul(count, size, size_bytes) || *size_bytes > PTRDIFF_MAX)
        return false;
    *size_bytes = MAX(*size_bytes, 1);
    return true;
}

void *mem_new(size_t count, size_t size)
{
    size_t size_bytes;
    return may_allocate(count, size, &size_bytes) ? calloc(1, size_bytes) : NULL;
}

void *mem_aligned(size_t size_bytes)
{
    void *memory;
    if (!may_allocate(1, size_bytes, &size_bytes) ||
        posix_memalign(&memory, MEM_ALIGNMENT, size_bytes) != 0)
        return NULL;
    return memory;
}

void *mem_filled(size_t size_bytes)
{
    /* From this size on, malloc makes a mapping of its own. In its heap, the advice to use huge
     * pages would outlast the block, and keep freed memory resident. */
    enum { OWN_MAPPING_BYTES = 32 << 20, MANY_PAGES_BYTES = 128 << 10 };
    char *memory = mem_aligned(size_bytes);
    if (!memory || size_bytes < MANY_PAGES_BYTES)
        return memory;
    size_t lead_bytes = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    if (size_bytes >= OWN_MAPPING_BYTES)
        madvise(memory - lead_bytes, lead_bytes + size_bytes, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
    else
        madvise(memory - lead_bytes, lead_bytes + size_bytes, MADV_POPULATE_WRITE);
#endif
    return memory;
}

void *mem_resize(void *memory, size_t count, size_t size)
{
    size_t size_bytes;
    return may_allocate(count, size, &size_bytes) ? realloc(memory, size_bytes) : NULL;
}

char *mem_strndup(const char *text, size_t length)
{
    char *copy = mem_new(length + 1, 1);
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

char *mem_strdup(const char *text)
{
    return mem_strndup(text, strlen(text));
}

void mem_free(void *memory)
{
    free(memory);
}

/* malloc_trim spares the free end of a thread's own heap, which can reach 64 MiB. So we borrow all
 * that is free, and have the kernel drop its pages. */
static void drop_free_pages(void)
{
#if __GLIBC_PREREQ(2, 33) && !POISON_WORKS
    enum { BLOCK_BYTES = 1 << 20 };
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    void **chain = NULL, **block;
    for (size_t n = mallinfo2().fordblks / BLOCK_BYTES; n && (block = malloc(BLOCK_BYTES)); n--) {
        char *first_page = (char *)block + page_bytes - (uintptr_t)block % page_bytes;
        madvise(first_page, BLOCK_BYTES - page_bytes, MADV_DONTNEED);
        *block = chain;
        chain = block;
    }
    while ((block = chain)) {
        chain = *block;
        free(block);
    }
#endif
}

void mem_give_back(void)
{
    drop_free_pages();
    malloc_trim(0);
}

uint64_t mem_allocation_count(void)
{
    return atomic_load(&allocations);
}

void mem_fail_allocation(uint64_t number)
{
    atomic_store(&doomed_allocation, number);
}
