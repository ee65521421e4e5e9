#include "daemon/util/compression.h"

#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/mem.h"
#include "daemon/util/bytes.h"

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, MEMORY_LEVEL = 8 };
enum { FIRST_CAPACITY = 4096, GZIP_TRAILER_BYTES = 8, BEST_RATIO = 1032 };
enum { SAMPLE_BYTES = 2 << 10, STRETCH_BYTES = 128 << 10 };
enum { FULL_WEIGHT = 1000 };

static const char *const names[] = {
    [CODING_IDENTITY] = "identity", [CODING_GZIP] = "gzip", [CODING_DEFLATE] = "deflate"};

const char *coding_name(enum coding coding)
{
    return names[coding];
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

static bool find_coding(const char *text, size_t length, enum coding *coding)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (is_word(text, length, names[i]) ||
            (i == CODING_GZIP && is_word(text, length, "x-gzip"))) {
            *coding = (enum coding)i;
            return true;
        }
    }
    return false;
}

bool coding_parse(const char *name, enum coding *coding)
{
    *coding = CODING_IDENTITY;
    size_t length = name ? strlen(name) : 0;
    while (length && (name[length - 1] == ' ' || name[length - 1] == '\t'))
        length--;
    return length == 0 || find_coding(name, length, coding);
}

/* Reads what follows a coding's name, like " ;q=0.5", in thousandths. Nonsense counts as 0. */
static int read_weight(const char *at)
{
    at += strspn(at, " \t;");
    if (*at == ',' || *at == '\0')
        return FULL_WEIGHT;
    if (strncasecmp(at, "q=", 2) != 0)
        return 0;
    at += 2;
    if (*at == '1')
        return FULL_WEIGHT;
    at += *at == '0';
    int weight = 0;
    if (*at == '.')
        for (int unit = FULL_WEIGHT / 10; unit && *++at >= '0' && *at <= '9'; unit /= 10)
            weight += unit * (*at - '0');
    return weight;
}

struct acceptance coding_read_acceptance(const char *accepted)
{
    struct acceptance acceptance = {.best = CODING_IDENTITY};
    int best_weight = 0, identity_weight = -1, others_weight = -1;
    for (const char *at = accepted; at && *at; at += strcspn(at, ",")) {
        at += strspn(at, ", \t");
        size_t length = strcspn(at, ",; \t");
        int weight = read_weight(at + length);
        acceptance.n_codings += length && weight;
        if (is_word(at, length, names[CODING_IDENTITY]))
            identity_weight = weight;
        if (is_word(at, length, "*"))
            others_weight = weight;
        if (weight > best_weight && find_coding(at, length, &acceptance.best))
            best_weight = weight;
    }
    acceptance.refuses_identity = (identity_weight < 0 ? others_weight : identity_weight) == 0;
    return acceptance;
}

void coded_clear(struct coded *coded)
{
    mem_free(coded->memory);
    budget_refund(coded->budget, coded->capacity);
    *coded = (struct coded){.budget = coded->budget};
}

/* Copies, as resizing in place would lose the alignment. */
static bool grow(struct coded *coded, size_t capacity, struct error *err)
{
    if (!budget_charge(coded->budget, capacity - coded->capacity, err))
        return false;
    char *memory = mem_aligned(coded->padding + capacity);
    if (!memory) {
        budget_refund(coded->budget, capacity - coded->capacity);
        return error_no_memory(err);
    }
    if (coded->size)
        memcpy(memory + coded->padding, coded->data, coded->size);
    mem_free(coded->memory);
    coded->memory = memory;
    coded->data = memory + coded->padding;
    coded->capacity = capacity;
    return true;
}

static void *allocate(void *context UNUSED, unsigned count, unsigned size)
{
    return mem_resize(NULL, count, size);
}

static void release(void *context UNUSED, void *memory)
{
    mem_free(memory);
}

/* One call of zlib, which counts in 32 bits. */
static int step(z_stream *z, int (*function)(z_stream *, int), int flush, const uint8_t *end,
                struct coded *out)
{
    z->avail_in = (unsigned)MIN((size_t)(end - z->next_in), UINT_MAX);
    z->next_out = (uint8_t *)out->data + out->size;
    z->avail_out = (unsigned)MIN(out->capacity - out->size, UINT_MAX);
    int status = function(z, flush);
    out->size = (size_t)((char *)z->next_out - out->data);
    return status;
}

/* Some clients send `deflate` without the wrapper of RFC 1950. */
static int window_bits_of(enum coding coding, const uint8_t *data, size_t size_bytes)
{
    if (coding == CODING_GZIP)
        return GZIP_WINDOW_BITS;
    bool is_wrapped =
        size_bytes < 2 || ((data[0] & 0x8f) == Z_DEFLATED && big_endian(data, 2) % 31 == 0);
    return is_wrapped ? MAX_WBITS : -MAX_WBITS;
}

/* gzip ends with the size, which saves growing. It is only a claim, and may be anything if the data
 * was cut short. Otherwise we begin as if nothing had shrunk, which is true of floats. */
static size_t first_capacity(enum coding coding, const uint8_t *data, size_t size_bytes)
{
    if (coding == CODING_GZIP && size_bytes >= GZIP_TRAILER_BYTES) {
        size_t claim = little_endian(data + size_bytes - sizeof(uint32_t), sizeof(uint32_t));
        if (claim / BEST_RATIO <= size_bytes)
            return claim + 1;
    }
    return size_bytes + size_bytes / 4;
}

/* Expects the rest to inflate as the beginning has, but trusts that only so far. */
static size_t next_capacity(size_t capacity, size_t read_bytes, size_t size_bytes)
{
    double growth = 1.125 * (double)size_bytes / (double)MAX(read_bytes, 1);
    return (size_t)((double)capacity * MIN(MAX(growth, 1.25), 4));
}

/* What the quietest moment would give, as the data and the workers hold their parts even then. */
static size_t most_room(const struct budget *budget, size_t size_bytes)
{
    size_t limit_bytes = budget->limit_bytes;
    return limit_bytes - MIN(limit_bytes, size_bytes + limit_bytes / 16);
}

static bool inflate_all(z_stream *z, struct coded *out, enum coding coding, const uint8_t *end,
                        size_t limit_bytes, const char *limit_name, struct error *err)
{
    const uint8_t *data = z->next_in;
    size_t size_bytes = (size_t)(end - data);
    if (out->budget && most_room(out->budget, size_bytes) < limit_bytes) {
        limit_bytes = most_room(out->budget, size_bytes);
        limit_name = out->budget->setting;
    }
    if (!grow(out, MIN(MAX(first_capacity(coding, data, size_bytes), FIRST_CAPACITY), limit_bytes),
              err))
        return false;
    for (;;) {
        size_t ample = next_capacity(out->capacity, (size_t)(z->next_in - data), size_bytes);
        if (out->size == out->capacity && out->capacity < limit_bytes &&
            !grow(out, MIN(ample, limit_bytes), err))
            return false;
        int status = step(z, inflate, Z_NO_FLUSH, end, out);
        if (status == Z_STREAM_END && z->next_in == end)
            return true;
        if (status == Z_STREAM_END && coding == CODING_GZIP && *z->next_in == 0x1f)
            status = inflateReset(z); /* another member */
        if (status == Z_STREAM_END)
            return error_set(err, ERROR_INVALID, "%td bytes follow the end of the %s data",
                             end - z->next_in, names[coding]);
        if (status == Z_MEM_ERROR)
            return error_no_memory(err);
        if (status == Z_BUF_ERROR && out->size == limit_bytes && z->next_in != end)
            return error_set(err, ERROR_TOO_LARGE,
                             "it inflates to more than the %zu bytes that %s allows", limit_bytes,
                             limit_name);
        if (status == Z_BUF_ERROR)
            return error_set(err, ERROR_INVALID, "the %s data is cut short", names[coding]);
        if (status != Z_OK)
            return error_set(err, ERROR_INVALID, "it is not valid %s data: %s", names[coding],
                             z->msg ? z->msg : "it needs a dictionary");
    }
}

bool coded_inflate(struct coded *out, enum coding coding, const void *data, size_t size_bytes,
                   size_t limit_bytes, const char *limit_name, struct error *err)
{
    z_stream z = {.next_in = size_bytes ? data : "", .zalloc = allocate, .zfree = release};
    if (inflateInit2(&z, window_bits_of(coding, data, size_bytes)) != Z_OK)
        return error_no_memory(err);
    bool ok = inflate_all(&z, out, coding, z.next_in + size_bytes, limit_bytes, limit_name, err);
    inflateEnd(&z);
    return ok;
}

static int put(z_stream *z, struct coded *out, const uint8_t *at, size_t size_bytes, int flush)
{
    z->next_in = at;
    int status = step(z, deflate, flush, at + size_bytes, out);
    return status == Z_BUF_ERROR ? Z_OK : status; /* there was nothing to do */
}

static int set_level(z_stream *z, struct coded *out, int level)
{
    int status = deflateParams(z, level, Z_DEFAULT_STRATEGY);
    out->size = (size_t)((char *)z->next_out - out->data);
    return status;
}

/* Floats shrink by 7% at 30 MB a second, which no network repays. So if a stretch's beginning
 * hardly shrinks, its rest is stored, at sixty times that speed. */
static int put_stretch(z_stream *z, struct coded *out, const uint8_t *at, size_t size_bytes)
{
    if (size_bytes / 2 < SAMPLE_BYTES)
        return put(z, out, at, size_bytes, Z_NO_FLUSH);
    int status = put(z, out, at, 0, Z_BLOCK);
    size_t before = out->size;
    if (status == Z_OK)
        status = put(z, out, at, SAMPLE_BYTES, Z_BLOCK);
    bool is_dense = out->size - before > SAMPLE_BYTES - SAMPLE_BYTES / 8;
    if (status == Z_OK && is_dense)
        status = set_level(z, out, Z_NO_COMPRESSION);
    if (status == Z_OK)
        status = put(z, out, at + SAMPLE_BYTES, size_bytes - SAMPLE_BYTES, Z_BLOCK);
    return status == Z_OK && is_dense ? set_level(z, out, Z_BEST_SPEED) : status;
}

static bool deflate_all(z_stream *z, struct coded *out, const struct iovec *pieces, size_t count,
                        struct error *err)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < count; i++)
        size_bytes += pieces[i].iov_len;
    /* The second term is ample for the ends of blocks that the stretches add. */
    if (!grow(out, deflateBound(z, size_bytes) + size_bytes / 64, err))
        return false;
    int status = Z_OK;
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; status == Z_OK && at < pieces[i].iov_len; at += STRETCH_BYTES)
            status = put_stretch(z, out, (const uint8_t *)pieces[i].iov_base + at,
                                 MIN(STRETCH_BYTES, pieces[i].iov_len - at));
    if (status == Z_OK)
        status = put(z, out, (const uint8_t *)"", 0, Z_FINISH);
    return status == Z_STREAM_END || error_set(err, ERROR_INTERNAL, "zlib failed with %d", status);
}

bool coded_deflate(struct coded *out, enum coding coding, const struct iovec *pieces, size_t count,
                   struct error *err)
{
    z_stream z = {.zalloc = allocate, .zfree = release};
    if (deflateInit2(&z, Z_BEST_SPEED, Z_DEFLATED,
                     coding == CODING_GZIP ? GZIP_WINDOW_BITS : MAX_WBITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return error_no_memory(err);
    bool ok = deflate_all(&z, out, pieces, count, err);
    deflateEnd(&z);
    return ok;
}
