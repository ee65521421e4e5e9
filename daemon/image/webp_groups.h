/* daemon/image/webp_groups.h: how many groups of prefix codes a lossless WebP stream can make the
 * library hold. Each takes it kilobytes but the file only 20 bits, and it has no limit to set. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* An upper bound, for a stream that begins at its transforms. Damage gives the format's most. */
size_t webp_count_groups(const uint8_t *bytes, size_t size_bytes, uint32_t width, uint32_t height);
