/* Mutations that keep a file readable, so that they reach what lies behind its parser. */
#include <math.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

size_t fuzz_mutate_words(uint8_t *data, size_t size, size_t max_size UNUSED)
{
    static const float floats[] = {0, -0.0F, 0.5F, -1, 1e-45F, 1e-20F, 1e10F, 3e38F, INFINITY, NAN};
    static const size_t widths[] = {1, 4, 4, 4, 4, 8};
    size_t width = widths[fuzz_below(COUNT_OF(widths))];
    if (size < width)
        return size;
    uint8_t *word = data + fuzz_below(size / width) * width;
    uint64_t number = 0;
    memcpy(&number, word, width);
    switch (fuzz_below(8)) {
    case 0:
        memcpy(&number, &floats[fuzz_below(COUNT_OF(floats))], sizeof(float));
        break;
    case 1:
        memcpy(&number, data + fuzz_below(size / width) * width, width);
        break;
    case 2:
        number += fuzz_below(2) ? 1 : UINT64_MAX;
        break;
    case 3:
        number = fuzz_below(256);
        break;
    default:
        number = (uint64_t)fuzz_awkward_number();
    }
    memcpy(word, &number, width);
    return size;
}

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };
enum { MAX_VARINT_BYTES = 10, MAX_DEPTH = 24, MAX_KEPT_BYTES = 500 };

/* Offsets into its message. A varint, or a length, lies between `key_end` and `value`. */
struct field {
    uint64_t key;
    size_t begin, key_end, value, end;
};

/* Fields of earlier inputs, each with the keys that led to it, to put into later inputs. */
static struct kept_field {
    uint64_t path;
    size_t size;
    uint8_t bytes[MAX_KEPT_BYTES];
} kept[2048];

static bool read_varint(const uint8_t *data, size_t size, size_t *at, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < 64 && *at < size; shift += 7) {
        *number |= (uint64_t)(data[*at] & 127) << shift;
        if (data[(*at)++] < 128)
            return true;
    }
    return false;
}

static size_t write_varint(uint8_t *out, uint64_t number)
{
    size_t size = 0;
    for (; number > 127; number >>= 7)
        out[size++] = (uint8_t)(number | 128);
    out[size++] = (uint8_t)number;
    return size;
}

static bool read_field(const uint8_t *data, size_t size, size_t at, struct field *field)
{
    field->begin = at;
    if (!read_varint(data, size, &at, &field->key) || field->key < 8)
        return false;
    field->key_end = at;
    unsigned wire = field->key & 7;
    uint64_t number = wire == WIRE_64_BITS ? 8 : 4;
    if (wire == WIRE_VARINT || wire == WIRE_BYTES ? !read_varint(data, size, &at, &number)
                                                  : wire != WIRE_64_BITS && wire != WIRE_32_BITS)
        return false;
    uint64_t length = wire == WIRE_VARINT ? 0 : number;
    field->value = at;
    field->end = at + length;
    return length <= size - at;
}

/* Fails unless the bytes are a message. Longer fields are likelier, up to a point. */
static bool pick_field(const uint8_t *data, size_t size, struct field *picked)
{
    size_t total = 0;
    struct field field;
    for (size_t at = 0; at < size; at = field.end) {
        if (!read_field(data, size, at, &field))
            return false;
        size_t weight = MIN(field.end - at, 64);
        total += weight;
        if (fuzz_below(total) < weight)
            *picked = field;
    }
    return total > 0;
}

/* Replaces [begin, end), if the result fits. */
static size_t splice(uint8_t *data, size_t size, size_t max_size, size_t begin, size_t end,
                     const uint8_t *bytes, size_t count)
{
    if (size - (end - begin) + count > max_size)
        return size;
    memmove(data + begin + count, data + end, size - end);
    memcpy(data + begin, bytes, count);
    return size - (end - begin) + count;
}

static const struct kept_field *find_kept(uint64_t path)
{
    size_t first = fuzz_below(COUNT_OF(kept));
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (kept[(first + i) % COUNT_OF(kept)].path == path)
            return &kept[(first + i) % COUNT_OF(kept)];
    return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): to MAX_DEPTH */
static size_t mutate_message(uint8_t *data, size_t size, size_t max_size, uint64_t path, int depth);

/* Moves what follows the value to the far end, which gives the value the room in between. */
static size_t mutate_value(uint8_t *data, size_t size, size_t max_size, const struct field *field,
                           uint64_t path, int depth)
{
    size_t tail = size - field->end;
    if (max_size - size <= MAX_VARINT_BYTES)
        return size;
    memmove(data + max_size - tail, data + field->end, tail);
    size_t room = max_size - tail - field->value - MAX_VARINT_BYTES;
    size_t length =
        mutate_message(data + field->value, field->end - field->value, room, path, depth + 1);

    uint8_t prefix[MAX_VARINT_BYTES];
    size = splice(data, field->value + length, max_size, field->key_end, field->value, prefix,
                  write_varint(prefix, length));
    memmove(data + size, data + max_size - tail, tail);
    return size + tail;
}

static size_t mutate_message(uint8_t *data, size_t size, size_t max_size, uint64_t path, int depth)
{
    struct field field = {0};
    if (depth == MAX_DEPTH || !pick_field(data, size, &field))
        return size && size % 4 == 0 && fuzz_below(4)
                   ? fuzz_mutate_words(data, size, max_size)
                   : fuzz_mutate_bytes(data, size, MIN(max_size, size + 16));

    uint64_t field_path = path * 1000003 + field.key;
    const struct kept_field *other = find_kept(field_path);
    if (field.end - field.begin <= MAX_KEPT_BYTES && fuzz_below(4) == 0) {
        struct kept_field *place = &kept[fuzz_below(COUNT_OF(kept))];
        *place = (struct kept_field){field_path, field.end - field.begin, {0}};
        memcpy(place->bytes, data + field.begin, place->size);
    }

    /* Near the top, nearly every change but a descent leaves nothing to run. */
    size_t choice = fuzz_below(depth ? 16 : 200);
    uint8_t number[MAX_VARINT_BYTES];
    if (choice == 0)
        return splice(data, size, max_size, field.begin, field.end, number, 0);
    if (choice <= 2 && other)
        return splice(data, size, max_size, choice == 1 ? field.begin : field.end, field.end,
                      other->bytes, other->size);
    if ((field.key & 7) == WIRE_BYTES)
        return mutate_value(data, size, max_size, &field, field_path, depth);
    if ((field.key & 7) == WIRE_VARINT)
        return splice(data, size, max_size, field.key_end, field.end, number,
                      write_varint(number, (uint64_t)fuzz_awkward_number()));
    fuzz_mutate_words(data + field.value, field.end - field.value, 0);
    return size;
}
/* NOLINTEND(misc-no-recursion) */

size_t fuzz_mutate_protobuf(uint8_t *data, size_t size, size_t max_size)
{
    return mutate_message(data, size, max_size, 1, 0);
}
