#include "daemon/image/signature.h"

struct signature {
    const char *pattern; /* ? stands for any byte */
    size_t length;
    const char *name;
};
#define PATTERN(text) text, sizeof(text) - 1

static const struct signature readable[] = {
    [IMAGE_JPEG] = {PATTERN("\xff\xd8\xff"), "JPEG"},
    [IMAGE_PNG] = {PATTERN("\x89PNG"), "PNG"},
    [IMAGE_WEBP] = {PATTERN("RIFF????WEBP"), "WebP"},
};

static const struct signature other_images[] = {
    {PATTERN("GIF8?a"), "GIF"},
    {PATTERN("????ftypavi"), "AVIF"},
    {PATTERN("????ftypmif1????avif"), "AVIF"},
    {PATTERN("????ftypmif1????mif1avif"), "AVIF"},
    {PATTERN("????ftyphe"), "HEIC"},
    {PATTERN("????ftypmif1"), "HEIC"},
    {PATTERN("????ftypmsf1"), "HEIC"},
    {PATTERN("II*\0"), "TIFF"},
    {PATTERN("MM\0*"), "TIFF"},
    {PATTERN("II+\0"), "TIFF"},
    {PATTERN("MM\0+"), "TIFF"},
    {PATTERN("BM?????????????\0\0\0"), "BMP"},
    {PATTERN("\0\0\0\x0cJXL "), "JPEG XL"},
    {PATTERN("\xff\x0a"), "JPEG XL"},
    {PATTERN("\0\0\0\x0cjP  "), "JPEG 2000"},
    {PATTERN("8BPS\0"), "Photoshop"},
};

/* What people send by mistake. */
static const struct signature mistakes[] = {
    {PATTERN("/9j/"), "base64 text"},
    {PATTERN("iVBORw0KGg"), "base64 text"},
    {PATTERN("UklGR"), "base64 text"},
    {PATTERN("data:"), "a data URL"},
    {PATTERN("http://"), "a URL"},
    {PATTERN("https://"), "a URL"},
    {PATTERN("%PDF-"), "a PDF document"},
    {PATTERN("????ftyp"), "a video"},
    {PATTERN("<"), "SVG, HTML or XML"},
    {PATTERN("{"), "JSON"},
    {PATTERN("version https://git-lfs"), "a Git LFS pointer"},
};

static const struct signature *find(const struct signature *table, size_t count,
                                    const uint8_t *bytes, size_t size_bytes)
{
    for (const struct signature *s = table; s < table + count; s++) {
        size_t i = 0;
        while (i < s->length && i < size_bytes &&
               (s->pattern[i] == '?' || (uint8_t)s->pattern[i] == bytes[i]))
            i++;
        if (i == s->length)
            return s;
    }
    return NULL;
}

bool image_has_signature(const void *bytes, size_t size_bytes)
{
    return find(readable, COUNT_OF(readable), bytes, size_bytes) ||
           find(other_images, COUNT_OF(other_images), bytes, size_bytes);
}

bool signature_find_format(const uint8_t *bytes, size_t size_bytes, enum image_encoding *format,
                           struct error *err)
{
    const struct signature *found = find(readable, COUNT_OF(readable), bytes, size_bytes);
    if (found) {
        *format = (enum image_encoding)(found - readable);
        return true;
    }
    if (!size_bytes)
        return error_set(err, ERROR_INVALID, "the image is empty");
    if ((found = find(other_images, COUNT_OF(other_images), bytes, size_bytes)))
        return error_set(err, ERROR_UNSUPPORTED_MEDIA,
                         "the image is %s: convert it to JPEG, PNG or WebP", found->name);
    if ((found = find(mistakes, COUNT_OF(mistakes), bytes, size_bytes)))
        return error_set(err, ERROR_UNSUPPORTED_MEDIA,
                         "the image seems to be %s: send the bytes of a JPEG, PNG or WebP file",
                         found->name);
    return error_set(err, ERROR_UNSUPPORTED_MEDIA, "the image is not JPEG, PNG or WebP");
}
