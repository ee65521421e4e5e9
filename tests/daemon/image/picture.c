#include "tests/daemon/image/picture.h"

#include <math.h>
#include <stdlib.h>

#include "base/mem.h"

static size_t bytes_of(const struct picture *picture)
{
    return (size_t)picture->width * (size_t)picture->height * (size_t)picture->channels;
}

struct picture *picture_new(int width, int height, int channels)
{
    struct picture head = {width, height, channels};
    struct picture *picture = mem_new(1, sizeof head + bytes_of(&head));
    if (!picture)
        abort();
    *picture = head;
    return picture;
}

void picture_free(struct picture *picture)
{
    mem_free(picture);
}

uint8_t *picture_at(const struct picture *picture, int x, int y)
{
    return (uint8_t *)picture->pixels + ((ptrdiff_t)y * picture->width + x) * picture->channels;
}

struct picture *picture_noise(int width, int height, int channels)
{
    struct picture *picture = picture_new(width, height, channels);
    for (size_t i = 0; i < bytes_of(picture); i++)
        picture->pixels[i] = (uint8_t)test_random();
    return picture;
}

struct picture *picture_waves(int width, int height, int channels)
{
    struct picture *picture = picture_new(width, height, channels);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int c = 0; c < channels; c++) {
                double angle = (3.0 + c) * x / width + (2.0 - c) * y / height + 2 * c;
                picture_at(picture, x, y)[c] = (uint8_t)(128 + 100 * sin(angle));
            }
    return picture;
}

struct picture *picture_upright(const struct picture *stored, int orientation)
{
    /* The standard names the sides at which the first row and the first column are shown. */
    static const char *const sides[] = {"", "TL", "TR", "BR", "BL", "LT", "RT", "RB", "LB"};
    char row_side = sides[orientation][0], column_side = sides[orientation][1];
    bool is_turned = row_side == 'L' || row_side == 'R';
    struct picture *shown = is_turned
                                ? picture_new(stored->height, stored->width, stored->channels)
                                : picture_new(stored->width, stored->height, stored->channels);
    for (int y = 0; y < shown->height; y++)
        for (int x = 0; x < shown->width; x++) {
            const int distance[] = {
                ['T'] = y, ['B'] = shown->height - 1 - y, ['L'] = x, ['R'] = shown->width - 1 - x};
            memcpy(picture_at(shown, x, y),
                   picture_at(stored, distance[(int)column_side], distance[(int)row_side]),
                   (size_t)stored->channels);
        }
    return shown;
}

static double filter_at(enum image_filter filter, double x)
{
    const double a = -0.5;
    x = fabs(x);
    if (filter == IMAGE_BILINEAR)
        return fmax(1 - x, 0);
    if (filter == IMAGE_LANCZOS)
        return x == 0 ? 1 : x < 3 ? 3 * sin(M_PI * x) * sin(M_PI * x / 3) / pow(M_PI * x, 2) : 0;
    if (x <= 1)
        return (a + 2) * pow(x, 3) - (a + 3) * x * x + 1;
    return x < 2 ? a * pow(x, 3) - 5 * a * x * x + 8 * a * x - 4 * a : 0;
}

/* Resizes the rows, and makes them columns. */
static struct picture *resize_rows(const struct picture *from, int width, enum image_filter filter)
{
    struct picture *to = picture_new(from->height, width, from->channels);
    AUTO_FREE double *weights = mem_new((size_t)from->width, sizeof *weights);
    double step = (double)from->width / width, reach = 3 * fmax(step, 1) + 1;
    for (int x = 0; x < width; x++) {
        double centre = (x + 0.5) * step, total = 0;
        int first = (int)fmax(centre - reach, 0), end = (int)fmin(centre + reach, from->width);
        for (int i = first; i < end; i++)
            total += weights[i] = filter == IMAGE_NEAREST
                                      ? i == (int)centre
                                      : filter_at(filter, (i + 0.5 - centre) / fmax(step, 1));
        for (int y = 0; y < from->height; y++)
            for (int c = 0; c < from->channels; c++) {
                const uint8_t *row = picture_at(from, 0, y) + c;
                double sum = 0;
                for (ptrdiff_t i = first; i < end; i++)
                    sum += weights[i] * row[i * from->channels];
                picture_at(to, y, x)[c] = (uint8_t)fmin(fmax(round(sum / total), 0), 255);
            }
    }
    return to;
}

struct picture *picture_resize(const struct picture *picture, int width, int height,
                               enum image_filter filter, bool goes_down_first)
{
    enum { TRANSPOSED = 5 };
    if (!goes_down_first) {
        OWNED(picture) *half = resize_rows(picture, width, filter);
        return resize_rows(half, height, filter);
    }
    OWNED(picture) *turned = picture_upright(picture, TRANSPOSED);
    OWNED(picture) *half = resize_rows(turned, height, filter);
    OWNED(picture) *whole = resize_rows(half, width, filter);
    return picture_upright(whole, TRANSPOSED);
}

void picture_compare(const struct picture *got, const struct picture *want, int most, double mean)
{
    ck_assert_msg(got->width == want->width && got->height == want->height &&
                      got->channels == want->channels,
                  "it is %dx%dx%d, not %dx%dx%d", got->width, got->height, got->channels,
                  want->width, want->height, want->channels);
    double total = 0;
    for (size_t i = 0; i < bytes_of(got); i++) {
        int error = abs(got->pixels[i] - want->pixels[i]);
        if (error > most)
            ck_abort_msg("byte %zu of %dx%d is %d, not %d", i, got->width, got->height,
                         got->pixels[i], want->pixels[i]);
        total += error;
    }
    ck_assert_double_le(total / (double)bytes_of(got), mean);
}

struct image_recipe recipe_of_size(int width, int height)
{
    struct image_recipe recipe = IMAGE_RECIPE_DEFAULTS;
    recipe.width = (uint32_t)width;
    recipe.height = (uint32_t)height;
    return recipe;
}

bool decode_bytes(const void *bytes, size_t size_bytes, const struct image_recipe *recipe,
                  void *row, struct error *err)
{
    void *copy = malloc(MAX(size_bytes, 1));
    if (!copy)
        abort();
    memcpy(copy, bytes, size_bytes);
    struct image image;
    bool is_done = image_recipe_check(recipe, err) && image_open(&image, copy, size_bytes, err) &&
                   image_decode(&image, recipe, KERNELS_AUTO, NULL, row, err);
    free(copy);
    return is_done;
}

struct picture *picture_decode(const struct buffer *file, int width, int height)
{
    struct error err;
    struct image image;
    ASSERT_OK(image_open(&image, file->data, file->size, &err), err);
    struct picture *picture =
        width ? picture_new(width, height, 3) : picture_new((int)image.width, (int)image.height, 3);
    struct image_recipe recipe = recipe_of_size(picture->width, picture->height);
    ASSERT_OK(decode_bytes(file->data, file->size, &recipe, picture->pixels, &err), err);
    return picture;
}
