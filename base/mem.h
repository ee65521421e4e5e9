/* base/mem.h: the allocator. All our memory comes from here, so tests can count and fail it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { MEM_ALIGNMENT = 64 }; /* a cache line, and the widest vector */

/* These return NULL only for lack of memory; a size of zero gives a valid pointer. */
void *mem_new(size_t count, size_t size); /* zeroed */
void *mem_aligned(size_t size_bytes);     /* not zeroed, aligned to MEM_ALIGNMENT */
void *mem_resize(void *memory, size_t count, size_t size); /* on failure `memory` stays valid */
/* Like mem_aligned, for memory that will all be written. That saves most page faults. */
void *mem_filled(size_t size_bytes);
char *mem_strndup(const char *text, size_t length);
char *mem_strdup(const char *text);
void mem_free(void *memory);
/* Returns freed memory to the system, most thoroughly what this thread had allocated. It takes a
 * millisecond or more, and holds up other threads' allocations. */
void mem_give_back(void);

/* `AUTO_FREE char *p` calls mem_free(p) at the end of the scope. */
#define AUTO_FREE __attribute__((cleanup(mem_cleanup)))
static inline void mem_cleanup(void *pointer)
{
    mem_free(*(void **)pointer);
}

/* How many allocations have been asked for, by all threads. */
uint64_t mem_allocation_count(void);
/* Fails the one allocation that would bring the count to `number`. Zero fails none. */
void mem_fail_allocation(uint64_t number);
