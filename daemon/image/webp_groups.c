/* Each tile of the image may have a group of its own. The size of the tiles follows the transforms,
 * whose small images have no lengths, so these must be stepped through (RFC 9649, section 3). */
#include "daemon/image/webp_groups.h"

#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

enum { MOST_GROUPS = 1 << 16, GROUPS_KEPT_UNUSED = 1000 }; /* the format's, and the library's */
enum { LITERALS = 256, COPY_LENGTHS = 24, DISTANCES = 40, MOST_CACHE_BITS = 11 };
enum { MOST_SYMBOLS = LITERALS + COPY_LENGTHS + (1 << MOST_CACHE_BITS), LONGEST_CODE = 15 };
enum { PREDICTOR, CROSS_COLOR, SUBTRACT_GREEN, PALETTE };
enum { GREEN, RED, BLUE, ALPHA, DISTANCE, CODES_PER_GROUP };

struct bits {
    const uint8_t *bytes;
    size_t at, end;
    bool is_damaged; /* sticky */
};

static uint32_t read_bits(struct bits *bits, uint32_t count)
{
    bits->is_damaged |= count > bits->end - bits->at;
    uint32_t number = 0;
    for (uint32_t i = 0; i < count && !bits->is_damaged; i++, bits->at++)
        number |= (uint32_t)(bits->bytes[bits->at / 8] >> bits->at % 8 & 1) << i;
    return number;
}

/* A canonical prefix code. */
struct code {
    uint16_t counts[LONGEST_CODE + 1]; /* by length */
    uint16_t symbols[MOST_SYMBOLS];    /* the shortest first */
    size_t n_symbols;
};

static void build_code(struct code *code, const uint8_t *lengths, size_t count)
{
    memset(code->counts, 0, sizeof code->counts);
    code->n_symbols = 0;
    for (size_t length = 1; length <= LONGEST_CODE; length++)
        for (size_t symbol = 0; symbol < count; symbol++)
            if (lengths[symbol] == length) {
                code->counts[length]++;
                code->symbols[code->n_symbols++] = (uint16_t)symbol;
            }
}

static uint32_t read_symbol(struct bits *bits, const struct code *code)
{
    if (code->n_symbols == 1)
        return code->symbols[0];
    size_t n_shorter = 0, rank = 0; /* among the codes of this length and the longer ones' starts */
    for (size_t length = 1; length <= LONGEST_CODE; length++) {
        rank = 2 * rank + read_bits(bits, 1);
        if (rank < code->counts[length])
            return code->symbols[n_shorter + rank];
        rank -= code->counts[length];
        n_shorter += code->counts[length];
    }
    bits->is_damaged = true;
    return 0;
}

static void read_coded_lengths(struct bits *bits, uint8_t *lengths, size_t count)
{
    enum { REPEAT = 16, FEW_ZEROS, MANY_ZEROS, KINDS };
    static const uint8_t order[KINDS] = {17, 18, 0, 1,  2,  3,  4,  5,  16, 6,
                                         7,  8,  9, 10, 11, 12, 13, 14, 15};
    uint8_t lengths_of_kinds[KINDS] = {0};
    for (size_t i = 0, n = 4 + read_bits(bits, 4); i < n; i++)
        lengths_of_kinds[order[i]] = (uint8_t)read_bits(bits, 3);
    struct code kinds;
    build_code(&kinds, lengths_of_kinds, KINDS);

    size_t n_runs = read_bits(bits, 1) ? 2 + read_bits(bits, 2 + 2 * read_bits(bits, 3)) : count;
    uint8_t latest = 8;
    for (size_t at = 0; at < count && n_runs; n_runs--) {
        uint32_t kind = read_symbol(bits, &kinds);
        size_t run = kind < REPEAT       ? 1
                     : kind == REPEAT    ? 3 + read_bits(bits, 2)
                     : kind == FEW_ZEROS ? 3 + read_bits(bits, 3)
                                         : 11 + read_bits(bits, 7);
        if (kind && kind < REPEAT)
            latest = (uint8_t)kind;
        memset(lengths + at, kind && kind <= REPEAT ? latest : 0, MIN(run, count - at));
        at += run;
    }
}

static void read_code(struct bits *bits, struct code *code, size_t count)
{
    uint8_t lengths[MOST_SYMBOLS] = {0};
    if (read_bits(bits, 1)) {
        bool has_two = read_bits(bits, 1);
        lengths[read_bits(bits, read_bits(bits, 1) ? 8 : 1)] = 1;
        if (has_two)
            lengths[read_bits(bits, 8)] = 1;
    } else {
        read_coded_lengths(bits, lengths, count);
    }
    build_code(code, lengths, count);
}

/* The length or the distance of a copy. */
static size_t read_amount(struct bits *bits, uint32_t symbol)
{
    if (symbol < 4)
        return symbol + 1;
    uint32_t extra = (symbol - 2) / 2;
    return ((size_t)(2 + symbol % 2) << extra) + read_bits(bits, extra) + 1;
}

static size_t read_cache_size(struct bits *bits)
{
    if (!read_bits(bits, 1))
        return 0;
    uint32_t size_bits = read_bits(bits, 4);
    bits->is_damaged |= size_bits > MOST_CACHE_BITS;
    return bits->is_damaged ? 0 : (size_t)1 << size_bits;
}

static void skip_image(struct bits *bits, size_t n_pixels)
{
    struct code codes[CODES_PER_GROUP];
    read_code(bits, &codes[GREEN], LITERALS + COPY_LENGTHS + read_cache_size(bits));
    for (size_t i = RED; i < CODES_PER_GROUP; i++)
        read_code(bits, &codes[i], i == DISTANCE ? DISTANCES : LITERALS);
    /* If a pixel takes no bits, neither do the rest. */
    for (size_t done = 0, start = 0; done < n_pixels && bits->at > start && !bits->is_damaged;) {
        start = bits->at;
        uint32_t green = read_symbol(bits, &codes[GREEN]);
        bool is_copy = green >= LITERALS && green < LITERALS + COPY_LENGTHS;
        for (size_t i = RED; green < LITERALS && i <= ALPHA; i++)
            read_symbol(bits, &codes[i]);
        done += is_copy ? read_amount(bits, green - LITERALS) : 1;
        if (is_copy)
            read_amount(bits, read_symbol(bits, &codes[DISTANCE]));
    }
}

static size_t read_tile_count(struct bits *bits, size_t width, size_t height)
{
    size_t side = (size_t)4 << read_bits(bits, 3);
    return ceil_div(width, side) * ceil_div(height, side);
}

size_t webp_count_groups(const uint8_t *bytes, size_t size_bytes, uint32_t width, uint32_t height)
{
    struct bits bits = {bytes, .end = 8 * size_bytes};
    size_t packed_width = width;
    for (uint32_t seen = 0; read_bits(&bits, 1);) {
        uint32_t transform = read_bits(&bits, 2);
        bits.is_damaged |= seen >> transform & 1;
        seen |= 1U << transform;
        if (transform == PALETTE) {
            size_t colors = 1 + read_bits(&bits, 8);
            skip_image(&bits, colors);
            packed_width = ceil_div(width, colors > 16 ? 1 : colors > 4 ? 2 : colors > 2 ? 4 : 8);
        } else if (transform != SUBTRACT_GREEN) {
            skip_image(&bits, read_tile_count(&bits, packed_width, height));
        }
    }
    read_cache_size(&bits);
    size_t groups = 1;
    if (read_bits(&bits, 1)) {
        size_t tiles = read_tile_count(&bits, packed_width, height);
        groups = MAX(tiles, GROUPS_KEPT_UNUSED);
    }
    return bits.is_damaged ? MOST_GROUPS : MIN(groups, MOST_GROUPS);
}
