#include <webp/encode.h>

#include "daemon/image/webp_groups.h"
#include "tests/daemon/image/encoders.h"

enum { MOST_GROUPS = 1 << 16, STREAM_AT = 25 };

struct stream {
    uint8_t bytes[16];
    size_t n_bits;
};

static void put(struct stream *stream, uint32_t number, int count)
{
    for (int i = 0; i < count; i++, stream->n_bits++)
        stream->bytes[stream->n_bits / 8] |= (uint8_t)((number >> i & 1) << stream->n_bits % 8);
}

/* No cache, and five codes of one symbol each, so that its pixels take no bits. */
static void put_blank_image(struct stream *stream)
{
    put(stream, 0, 1);
    for (int i = 0; i < 5; i++)
        put(stream, 1, 4);
}

/* A palette of two colours, which packs 8 pixels into one, and then a predictor. */
static struct stream stream_with_tiles(uint32_t tile_bits)
{
    struct stream stream = {0};
    put(&stream, 1 | 3 << 1 | 1 << 3, 11);
    put_blank_image(&stream);
    put(&stream, 1, 6);
    put_blank_image(&stream);
    put(&stream, 0, 2);
    put(&stream, 1 | (tile_bits - 2) << 1, 4);
    return stream;
}

TEST(each_tile_of_a_lossless_webp_may_have_its_own_codes)
{
    static const size_t by_tile_bits[] = {[2] = MOST_GROUPS, 32768, 8192, 2048, 1000};
    for (uint32_t bits = 2; bits < COUNT_OF(by_tile_bits); bits++) {
        struct stream stream = stream_with_tiles(bits);
        size_t size_bytes = ceil_div(stream.n_bits, 8);
        ck_assert_uint_eq(webp_count_groups(stream.bytes, size_bytes, 4096, 4096),
                          by_tile_bits[bits]);
        while (size_bytes--)
            ck_assert_uint_eq(webp_count_groups(stream.bytes, size_bytes, 4096, 4096), MOST_GROUPS);
    }
}

TEST(the_codes_of_small_tiles_are_charged)
{
    enum { SIDE = 4096, STREAM_BYTES = 200000, GROUP_BYTES = 20000 };
    struct stream head = {0};
    put(&head, 0x2f, 8);
    put(&head, (SIDE - 1) | (SIDE - 1) << 14, 32);
    const uint32_t riff_bytes = 12 + STREAM_BYTES, chunk_bytes = STREAM_BYTES;
    static uint8_t file[20 + STREAM_BYTES] = "RIFF....WEBPVP8L";
    memcpy(file + 4, &riff_bytes, 4);
    memcpy(file + 16, &chunk_bytes, 4);
    memcpy(file + 20, head.bytes, 5);
    memcpy(file + STREAM_AT, stream_with_tiles(2).bytes, sizeof head.bytes);
    struct image image;
    struct error err;
    ASSERT_OK(image_open(&image, file, sizeof file, &err), err);
    ck_assert_uint_gt(image.decoder_bytes, (uint64_t)MOST_GROUPS * GROUP_BYTES);
}

/* A step out of place would end in damage, or in a size of tiles that is never written. */
TEST_ROUNDS(what_the_encoder_writes_is_followed_to_its_tiles, 3)
{
    enum { WIDTH = 401, HEIGHT = 230, MOST_WRITTEN = 2600 };
    OWNED(picture) *source = picture_waves(WIDTH, HEIGHT, 3);
    for (size_t i = 0; i < (size_t)WIDTH * HEIGHT * 3; i++)
        source->pixels[i] = round == 0 ? source->pixels[i]
                            : round == 1
                                ? source->pixels[i] ^ (uint8_t)(test_random() % (1 + i / 9000))
                                : source->pixels[i] & 0xc0;
    uint8_t *file;
    size_t size_bytes = WebPEncodeLosslessRGB(source->pixels, WIDTH, HEIGHT, WIDTH * 3, &file);
    ck_assert_uint_gt(size_bytes, STREAM_AT);
    size_t groups = webp_count_groups(file + STREAM_AT, size_bytes - STREAM_AT, WIDTH, HEIGHT);
    WebPFree(file);
    ck_assert_uint_le(groups, MOST_WRITTEN);
}
