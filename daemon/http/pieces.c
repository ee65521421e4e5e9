/* libmicrohttpd sends pieces without copying them, but it keeps their list in the connection's own
 * small memory. Version 0.9.75 aborts the process if that has no room. So where many pieces or
 * headers, a copy of the cookies or a chunk's long first line could have filled it, we copy
 * instead. */
#include "daemon/http/pieces.h"

#include <stdbool.h>
#include <string.h>

#include "base/macros.h"
#include "base/mem.h"

enum { MAX_PIECES = 256, MAX_VALUES = 100, BLOCK_BYTES = 256 << 10 };

struct reading {
    size_t next, count;
    struct MHD_IoVec rest[];
};

static ssize_t read_on(void *context, uint64_t position UNUSED, char *out, size_t room)
{
    struct reading *reading = context;
    size_t done = 0;
    while (done < room && reading->next < reading->count) {
        struct MHD_IoVec *piece = &reading->rest[reading->next];
        size_t size = MIN(piece->iov_len, room - done);
        if (size) {
            memcpy(out + done, piece->iov_base, size);
            *piece =
                (struct MHD_IoVec){(const char *)piece->iov_base + size, piece->iov_len - size};
        }
        done += size;
        reading->next += piece->iov_len == 0;
    }
    return done ? (ssize_t)done : MHD_CONTENT_READER_END_OF_STREAM;
}

static bool has_room_for(struct MHD_Connection *mhd, size_t count)
{
    enum MHD_ValueKind kinds = MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND;
    return count <= MAX_PIECES && MHD_get_connection_values(mhd, kinds, NULL, NULL) <= MAX_VALUES &&
           !MHD_lookup_connection_value(mhd, MHD_HEADER_KIND, MHD_HTTP_HEADER_TRANSFER_ENCODING) &&
           !MHD_lookup_connection_value(mhd, MHD_HEADER_KIND, MHD_HTTP_HEADER_COOKIE);
}

struct MHD_Response *pieces_response(struct MHD_Connection *mhd, const struct MHD_IoVec *pieces,
                                     size_t count)
{
    if (count == 1 || has_room_for(mhd, count)) /* a lone piece needs no list */
        return MHD_create_response_from_iovec(pieces, (unsigned)count, NULL, NULL);

    struct reading *reading = mem_new(1, sizeof *reading + count * sizeof *pieces);
    if (!reading)
        return NULL;
    uint64_t size_bytes = 0;
    for (; reading->count < count; reading->count++) {
        reading->rest[reading->count] = pieces[reading->count];
        size_bytes += pieces[reading->count].iov_len;
    }
    struct MHD_Response *response =
        MHD_create_response_from_callback(size_bytes, BLOCK_BYTES, read_on, reading, mem_free);
    if (!response)
        mem_free(reading);
    return response;
}
