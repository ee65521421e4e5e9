#include "daemon/util/text_file.h"

#include <iconv.h>
#include <string.h>
#include <unistd.h>

#include "base/blob.h"

enum { MAX_TEXT_BYTES = 1 << 20 };

static char *read_bytes(const char *path, size_t max_bytes, struct region *memory, size_t *size,
                        struct error *err)
{
    uint64_t size_bytes;
    int fd = blob_open(path, &size_bytes, err);
    if (fd < 0)
        return NULL;
    *size = (size_t)size_bytes;
    char *bytes = size_bytes <= max_bytes ? region_new(memory, *size + 1, 1) : NULL;
    if (size_bytes > max_bytes)
        error_set(err, ERROR_TOO_LARGE, "the file has over %zu MiB; is it the right one?",
                  max_bytes >> 20);
    else if (!bytes)
        error_no_memory(err);
    else if (!blob_read_at(fd, 0, bytes, *size, err))
        bytes = NULL;
    close(fd);
    return bytes;
}

/* NULL for UTF-8. Our files start with an ASCII character, whose zero byte betrays UTF-16. */
static const char *wide_encoding(const char *bytes, size_t size)
{
    if (size >= 4 &&
        (memcmp(bytes, "\xff\xfe\0\0", 4) == 0 || memcmp(bytes, "\0\0\xfe\xff", 4) == 0))
        return bytes[0] ? "UTF-32LE" : "UTF-32BE";
    if (size >= 2 && (memcmp(bytes, "\xfe\xff", 2) == 0 || (!bytes[0] && bytes[1])))
        return "UTF-16BE";
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] && !bytes[1])))
        return "UTF-16LE";
    return NULL;
}

static char *convert(const char *encoding, char *bytes, size_t *size, struct region *memory,
                     struct error *err)
{
    size_t room = 2 * *size;
    char *text = region_new(memory, room + 1, 1), *end = text;
    if (!text) {
        error_no_memory(err);
        return NULL;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    bool is_open = (intptr_t)converter != -1;
    bool ok = is_open && iconv(converter, &bytes, size, &end, &room) != (size_t)-1;
    if (!ok)
        error_set(err, ERROR_INVALID, "cannot read it as %s (%m); save it as UTF-8", encoding);
    if (is_open)
        iconv_close(converter);
    *size = (size_t)(end - text);
    return ok ? text : NULL;
}

static void unify_line_ends(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++)
        if (*in != '\r')
            *out++ = *in;
        else if (in[1] != '\n')
            *out++ = '\n';
    *out = '\0';
}

char *text_file_decode(char *text, size_t size, struct region *memory, struct error *err)
{
    static const char mark[] = "\xef\xbb\xbf";
    const char *encoding = wide_encoding(text, size);
    if (encoding)
        text = convert(encoding, text, &size, memory, err);
    if (text && strlen(text) == size) {
        unify_line_ends(text);
        return strncmp(text, mark, strlen(mark)) == 0 ? text + strlen(mark) : text;
    }
    if (text)
        error_set(err, ERROR_INVALID, "the file holds a zero byte, so it is not text");
    return NULL;
}

char *text_file_read_up_to(const char *path, size_t max_bytes, struct region *memory,
                           struct error *err)
{
    size_t size;
    char *bytes = read_bytes(path, max_bytes, memory, &size, err);
    char *text = bytes ? text_file_decode(bytes, size, memory, err) : NULL;
    if (!text)
        error_prefix(err, "%s", path);
    return text;
}

char *text_file_read(const char *path, struct region *memory, struct error *err)
{
    return text_file_read_up_to(path, MAX_TEXT_BYTES, memory, err);
}
