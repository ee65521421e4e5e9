#include "daemon/vision/zip.h"

#define ZLIB_CONST
#include <string.h>
#include <zlib.h>

#include "daemon/util/bytes.h"

/* Where the fields lie in each kind of record, and the size of its fixed part. */
enum { END_DIRECTORY_SIZE = 12, END_DIRECTORY_AT = 16, END_COMMENT_SIZE = 20, END_BYTES = 22 };
enum {
    ENTRY_METHOD = 10,
    ENTRY_CRC = 16,
    ENTRY_PACKED_SIZE = 20,
    ENTRY_SIZE = 24,
    ENTRY_NAME_SIZE = 28,
    ENTRY_EXTRA_SIZE = 30,
    ENTRY_COMMENT_SIZE = 32,
    ENTRY_MEMBER_AT = 42,
    ENTRY_BYTES = 46,
};
enum { MEMBER_NAME_SIZE = 26, MEMBER_EXTRA_SIZE = 28, MEMBER_BYTES = 30 };
enum { METHOD_STORED = 0, METHOD_DEFLATED = 8 };

static const uint8_t *find_end(const uint8_t *file, size_t file_bytes)
{
    for (size_t back = END_BYTES; back <= MIN(file_bytes, END_BYTES + UINT16_MAX); back++) {
        const uint8_t *end = file + file_bytes - back;
        if (memcmp(end, "PK\5\6", 4) == 0 &&
            little_endian(end + END_COMMENT_SIZE, 2) <= back - END_BYTES)
            return end;
    }
    return NULL;
}

static const uint8_t *find_entry(const uint8_t *entry, const uint8_t *end, const char *name)
{
    while (end - entry >= ENTRY_BYTES && memcmp(entry, "PK\1\2", 4) == 0) {
        size_t name_bytes = little_endian(entry + ENTRY_NAME_SIZE, 2);
        size_t size_bytes = ENTRY_BYTES + name_bytes + little_endian(entry + ENTRY_EXTRA_SIZE, 2) +
                            little_endian(entry + ENTRY_COMMENT_SIZE, 2);
        if (size_bytes > (size_t)(end - entry))
            break;
        if (name_bytes == strlen(name) && memcmp(entry + ENTRY_BYTES, name, name_bytes) == 0)
            return entry;
        entry += size_bytes;
    }
    return NULL;
}

/* Writers count offsets from the file's start or from the archive's, so a member is found by its
 * distance from the directory. NULL if it does not lie whole before that. */
static const uint8_t *find_data(const uint8_t *file, const uint8_t *directory, const uint8_t *end,
                                const uint8_t *entry)
{
    size_t distance =
        little_endian(end + END_DIRECTORY_AT, 4) - little_endian(entry + ENTRY_MEMBER_AT, 4);
    if (distance < MEMBER_BYTES || distance > (size_t)(directory - file))
        return NULL;
    const uint8_t *member = directory - distance;
    size_t head_bytes = MEMBER_BYTES + little_endian(member + MEMBER_NAME_SIZE, 2) +
                        little_endian(member + MEMBER_EXTRA_SIZE, 2);
    bool is_whole = head_bytes + little_endian(entry + ENTRY_PACKED_SIZE, 4) <= distance;
    return is_whole && memcmp(member, "PK\3\4", 4) == 0 ? member + head_bytes : NULL;
}

static void *allocate(void *scratch, unsigned count, unsigned size)
{
    return region_new(scratch, count, size);
}

static void keep(void *scratch UNUSED, void *memory UNUSED)
{
}

static bool refuse_damage(struct error *err)
{
    return error_set(err, ERROR_INVALID, "the ZIP archive that holds it is damaged");
}

static bool unpack(const uint8_t *entry, const uint8_t *data, uint8_t *out, struct error *err)
{
    size_t packed_bytes = little_endian(entry + ENTRY_PACKED_SIZE, 4);
    size_t size_bytes = little_endian(entry + ENTRY_SIZE, 4),
           method = little_endian(entry + ENTRY_METHOD, 2);
    if (method == METHOD_STORED) {
        memcpy(out, data, MIN(size_bytes, packed_bytes));
    } else if (method == METHOD_DEFLATED) {
        SCOPED(region) scratch = {0};
        z_stream stream = {.next_in = data,
                           .avail_in = (uInt)packed_bytes,
                           .next_out = out,
                           .avail_out = (uInt)size_bytes,
                           .zalloc = allocate,
                           .zfree = keep,
                           .opaque = &scratch};
        if (inflateInit2(&stream, -MAX_WBITS) != Z_OK || inflate(&stream, Z_FINISH) == Z_MEM_ERROR)
            return error_no_memory(err);
    } else {
        return error_set(err, ERROR_UNSUPPORTED, "it is packed by ZIP's method %zu", method);
    }
    return crc32(0, out, (uInt)size_bytes) == little_endian(entry + ENTRY_CRC, 4) ||
           refuse_damage(err);
}

bool zip_extract(const uint8_t *file, size_t file_bytes, const char *name, size_t max_bytes,
                 struct region *memory, char **bytes, size_t *size_bytes, struct error *err)
{
    const uint8_t *end = find_end(file, file_bytes);
    if (!end || little_endian(end + END_DIRECTORY_SIZE, 4) > (size_t)(end - file))
        return error_set(err, ERROR_INVALID, "no ZIP archive follows the model");
    const uint8_t *directory = end - little_endian(end + END_DIRECTORY_SIZE, 4);
    const uint8_t *entry = find_entry(directory, end, name);
    if (!entry)
        return error_set(err, ERROR_INVALID, "the ZIP archive after the model lacks it");
    const uint8_t *data = find_data(file, directory, end, entry);
    if (!data)
        return refuse_damage(err);
    *size_bytes = little_endian(entry + ENTRY_SIZE, 4);
    if (*size_bytes > max_bytes)
        return error_set(err, ERROR_INVALID, "it has over %zu bytes", max_bytes);
    *bytes = region_new(memory, *size_bytes + 1, 1);
    return *bytes ? unpack(entry, data, (uint8_t *)*bytes, err) : error_no_memory(err);
}
