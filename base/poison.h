/* base/poison.h: tells AddressSanitizer which parts of a block nobody may touch for now. Without
 * it, these do nothing. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#if defined __SANITIZE_ADDRESS__
#define POISON_WORKS 1
#elif defined __has_feature
#if __has_feature(address_sanitizer)
#define POISON_WORKS 1
#endif
#endif

#ifdef POISON_WORKS
#include <sanitizer/asan_interface.h>

static inline void poison_set(const void *memory, size_t size_bytes, bool is_poisoned)
{
    (is_poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(memory, size_bytes);
}
#else
#define POISON_WORKS 0
#define poison_set(memory, size_bytes, is_poisoned) \
    ((void)(memory), (void)(size_bytes), (void)(is_poisoned))
#endif
