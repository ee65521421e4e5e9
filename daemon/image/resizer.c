/* Like Pillow, this resizes across and then down, and rounds to bytes after each. A strip of rows
 * is transposed for the first step, so that both steps blend whole lines, a vector at a time. Flips
 * and the order of channels cost nothing: they only decide where a line goes. */
#include "daemon/image/resizer.h"

#include <string.h>

#include "base/mem.h"
#include "daemon/image/axis.h"
#include "daemon/image/exif.h"

enum { STRIP_ROWS = 64 };

struct resizer {
    const struct image_recipe *recipe;
    struct pixel_kernels kernels;
    struct axis across, down; /* in the stored orientation */
    size_t channels_in, channels;
    bool has_alpha; /* a row comes with a channel more than channels_in */
    bool is_transposed;
    bool is_planar; /* a resized row has its channels one after another */
    void *tensor;

    uint8_t *strip; /* decoded rows */
    size_t strip_step, strip_rows, rows_taken;
    uint8_t *columns;  /* the strip, transposed */
    uint8_t *narrowed; /* those columns, resized */
    uint8_t *window;   /* the latest rows, resized across */
    size_t window_capacity, window_first, window_rows;
    size_t rows_made;
    uint8_t *sideways; /* the resized image, if it has yet to be transposed */
    uint8_t *canvas;   /* the tensor's pixels */
};

static size_t resized_row_bytes(const struct resizer *r)
{
    return r->across.count * r->channels;
}

static size_t plane_pixels(const struct resizer *r)
{
    return (size_t)r->recipe->width * r->recipe->height;
}

static struct resizer plan(const struct image *image, const struct raster *raster,
                           const struct image_recipe *recipe)
{
    struct resizer r = {
        .recipe = recipe,
        .across = {.filter = recipe->filter,
                   .is_reversed = exif_reverses_columns(image->orientation),
                   .decoded = raster->width,
                   .extent = raster->extent_x},
        .down = {.filter = recipe->filter,
                 .is_reversed = exif_reverses_rows(image->orientation),
                 .decoded = raster->height,
                 .extent = raster->extent_y},
        .channels_in = MIN(raster->channels, 3),
        .has_alpha = raster->channels == RASTER_RGBA,
        .channels = image_recipe_channels(recipe),
        .is_transposed = exif_transposes(image->orientation),
        /* An odd number of cache lines, so that a column's bytes spread over the cache. */
        .strip_step = round_up(raster->width * raster->channels, MEM_ALIGNMENT) | MEM_ALIGNMENT,
    };
    r.is_planar = r.is_transposed || recipe->layout == IMAGE_NCHW;
    struct image_placement place = image_place(image, recipe);
    axis_place(r.is_transposed ? &r.down : &r.across, place.left, place.width, recipe->width);
    axis_place(r.is_transposed ? &r.across : &r.down, place.top, place.height, recipe->height);
    r.window_capacity = MIN(2 * (r.down.taps + STRIP_ROWS), r.down.decoded);
    return r;
}

struct carving {
    uint8_t *memory; /* NULL while measuring */
    size_t used_bytes;
};

static void *carve(struct carving *carving, size_t size_bytes)
{
    uint8_t *part = carving->memory ? carving->memory + carving->used_bytes : NULL;
    carving->used_bytes += round_up(size_bytes, MEM_ALIGNMENT);
    return part;
}

static void carve_axis(struct carving *carving, struct axis *axis)
{
    axis->spans = carve(carving, axis->count * sizeof *axis->spans);
    axis->weights = carve(carving, axis->count * axis->taps * sizeof *axis->weights);
}

/* One allocation holds the resizer and then its buffers. */
static size_t lay_out(struct resizer *r, void *memory)
{
    struct carving carving = {.memory = memory};
    carve(&carving, sizeof *r);
    carve_axis(&carving, &r->across);
    carve_axis(&carving, &r->down);
    r->strip = carve(&carving, MIN(STRIP_ROWS, r->down.decoded) * r->strip_step);
    r->columns = carve(&carving, r->across.decoded * r->channels_in * STRIP_ROWS);
    r->narrowed = carve(&carving, resized_row_bytes(r) * STRIP_ROWS);
    r->window = carve(&carving, resized_row_bytes(r) * r->window_capacity);
    r->sideways = carve(&carving, r->is_transposed ? resized_row_bytes(r) * r->down.count : 0);
    r->canvas = dtype_size(r->recipe->dtype) == 1 ? r->tensor
                                                  : carve(&carving, plane_pixels(r) * r->channels);
    return carving.used_bytes;
}

size_t resizer_bytes(const struct image *image, const struct raster *raster,
                     const struct image_recipe *recipe)
{
    struct resizer r = plan(image, raster, recipe);
    return lay_out(&r, NULL);
}

struct resizer *resizer_new(const struct image *image, const struct raster *raster,
                            const struct image_recipe *recipe, enum kernel_family family,
                            void *tensor, struct error *err)
{
    struct resizer *r = mem_aligned(resizer_bytes(image, raster, recipe));
    if (!r) {
        (void)error_no_memory(err);
        return NULL;
    }
    *r = plan(image, raster, recipe);
    r->kernels = pixel_kernels_get(family);
    r->tensor = tensor;
    lay_out(r, r);
    axis_weigh(&r->across);
    axis_weigh(&r->down);
    r->window_first = r->down.first;
    if (r->across.count * r->down.count < plane_pixels(r))
        memset(r->canvas, recipe->pad, plane_pixels(r) * r->channels);
    return r;
}

void resizer_free(struct resizer *resizer)
{
    mem_free(resizer);
}

/* Makes the axis's lines from `first` to `end`. The caller gives the sources, and y and its step
 * as they are for all lines in upright order. */
static void blend_lines(const struct resizer *r, const struct axis *axis, size_t first, size_t end,
                        struct pixel_blend blend)
{
    blend.y += (ptrdiff_t)(axis->is_reversed ? axis->count - 1 - first : first) * blend.y_step;
    blend.y_step *= axis->is_reversed ? -1 : 1;
    blend.spans = axis->spans + first;
    blend.weights = axis->weights + first * axis->taps;
    blend.weights_step = axis->taps;
    blend.lines = end - first;
    r->kernels.blend(&blend);
}

/* Overwrites each column's red with its luma, by ITU-R BT.601. */
static void make_columns_grey(const struct resizer *r)
{
    enum { UNIT = 1 << (PIXEL_WEIGHT_BITS - 16) };
    static const int32_t weights[] = {19595 * UNIT, 38470 * UNIT, 7471 * UNIT};
    struct pixel_blend blend = {.x_step = STRIP_ROWS,
                                .spans = &(struct pixel_span){0, 3},
                                .weights = weights,
                                .lines = 1,
                                .n = r->strip_rows};
    for (size_t i = 0; i < r->across.end - r->across.first; i++) {
        blend.x = blend.y = r->columns + i * 3 * STRIP_ROWS;
        r->kernels.blend(&blend);
    }
}

/* Forgets the rows that no span to come reaches, if the strip would not fit. */
static void slide_window(struct resizer *r)
{
    if (r->window_rows + r->strip_rows <= r->window_capacity)
        return;
    size_t row_bytes = resized_row_bytes(r), forgotten = r->window_rows - r->down.taps;
    memmove(r->window, r->window + forgotten * row_bytes, r->down.taps * row_bytes);
    r->window_first += forgotten;
    r->window_rows = r->down.taps;
}

static void resize_across(struct resizer *r)
{
    const struct axis *axis = &r->across;
    r->kernels.transpose(r->columns, STRIP_ROWS, r->strip + axis->first * r->channels_in,
                         (ptrdiff_t)r->strip_step, r->strip_rows,
                         (axis->end - axis->first) * r->channels_in);
    if (r->channels < r->channels_in)
        make_columns_grey(r);
    for (size_t c = 0; c < r->channels; c++) {
        size_t source = r->channels_in == 1 ? 0 : r->recipe->color == IMAGE_BGR ? 2 - c : c;
        struct pixel_blend blend = {
            .y = r->narrowed + c * (r->is_planar ? axis->count : 1) * STRIP_ROWS,
            .y_step = (ptrdiff_t)((r->is_planar ? 1 : r->channels) * STRIP_ROWS),
            .x = r->columns + source * STRIP_ROWS,
            .x_step = r->channels_in * STRIP_ROWS,
            .x_first = axis->first,
            .n = r->strip_rows,
        };
        blend_lines(r, axis, 0, axis->count, blend);
    }
    slide_window(r);
    size_t row_bytes = resized_row_bytes(r);
    r->kernels.transpose(r->window + r->window_rows * row_bytes, (ptrdiff_t)row_bytes, r->narrowed,
                         STRIP_ROWS, row_bytes, r->strip_rows);
    r->window_rows += r->strip_rows;
    r->strip_rows = 0;
}

/* The canvas has one plane of whole pixels, or one for each channel. */
static size_t canvas_planes(const struct resizer *r)
{
    return r->recipe->layout == IMAGE_NCHW ? r->channels : 1;
}

static size_t canvas_pixel_bytes(const struct resizer *r)
{
    return r->recipe->layout == IMAGE_NCHW ? 1 : r->channels;
}

static size_t canvas_row_bytes(const struct resizer *r)
{
    return r->recipe->width * canvas_pixel_bytes(r);
}

/* Where the image's upright top left pixel goes. */
static uint8_t *canvas_corner(const struct resizer *r, size_t plane)
{
    size_t left = r->is_transposed ? r->down.start : r->across.start;
    size_t top = r->is_transposed ? r->across.start : r->down.start;
    return r->canvas + plane * plane_pixels(r) + top * canvas_row_bytes(r) +
           left * canvas_pixel_bytes(r);
}

/* Makes every row whose sources are all in the window. */
static void resize_down(struct resizer *r)
{
    const struct axis *axis = &r->down;
    size_t first = r->rows_made, end = first, row_bytes = resized_row_bytes(r);
    while (end < axis->count && axis->spans[end].first + axis->spans[end].count <= r->rows_taken)
        end++;
    size_t planes = r->is_transposed ? 1 : canvas_planes(r);
    for (size_t plane = 0; plane < planes && first < end; plane++) {
        struct pixel_blend blend = {
            .y = r->is_transposed ? r->sideways : canvas_corner(r, plane),
            .y_step = (ptrdiff_t)(r->is_transposed ? row_bytes : canvas_row_bytes(r)),
            .x = r->window + plane * r->across.count,
            .x_step = row_bytes,
            .x_first = r->window_first,
            .n = row_bytes / planes,
        };
        blend_lines(r, axis, first, end, blend);
    }
    r->rows_made = end;
}

uint8_t *resizer_next_row(struct resizer *resizer)
{
    return resizer->strip + resizer->strip_rows * resizer->strip_step;
}

/* Turns RGBA into RGB, in place. */
static void lay_on_background(uint8_t *row, size_t pixels, const uint8_t background[3])
{
    const uint8_t *pixel = row;
    for (size_t i = 0; i < pixels; i++, pixel += RASTER_RGBA) {
        unsigned alpha = pixel[3];
        for (size_t c = 0; c < 3; c++)
            *row++ = (uint8_t)((pixel[c] * alpha + background[c] * (255 - alpha) + 127) / 255);
    }
}

void resizer_take_row(struct resizer *resizer)
{
    size_t row = resizer->rows_taken++;
    if (row < resizer->down.first || row >= resizer->down.end)
        return;
    if (resizer->has_alpha)
        lay_on_background(resizer_next_row(resizer), resizer->across.decoded,
                          resizer->recipe->background);
    if (++resizer->strip_rows == STRIP_ROWS || resizer->rows_taken == resizer->down.end) {
        resize_across(resizer);
        resize_down(resizer);
    }
}

/* Each sideways row holds its channels one after another. So a plain transposition interleaves
 * them, and one of every third line gives a plane. */
static void turn_upright(const struct resizer *r)
{
    size_t planes = canvas_planes(r), length = r->across.count;
    for (size_t plane = 0; plane < planes; plane++)
        r->kernels.transpose(canvas_corner(r, plane), (ptrdiff_t)canvas_row_bytes(r),
                             r->sideways + plane * length, (ptrdiff_t)(planes * length),
                             r->down.count * canvas_pixel_bytes(r), length);
}

static void scale_to_halves(const struct resizer *r, uint16_t *y, const uint8_t *x, size_t n,
                            struct pixel_scaling scaling)
{
    float floats[3 * 512]; /* whole pixels */
    scaling.dtype = DTYPE_F32;
    for (size_t i = 0; i < n; i += COUNT_OF(floats)) {
        size_t count = MIN(n - i, COUNT_OF(floats));
        r->kernels.scale(floats, x + i, count, &scaling);
        r->kernels.from_f32(y + i, floats, count, DTYPE_F16);
    }
}

void resizer_finish(struct resizer *resizer)
{
    const struct resizer *r = resizer;
    const struct image_recipe *recipe = r->recipe;
    if (r->is_transposed)
        turn_upright(r);
    size_t planes = canvas_planes(r), n = plane_pixels(r) * canvas_pixel_bytes(r);
    for (size_t plane = 0; plane < planes; plane++) {
        struct pixel_scaling scaling = {.scale = recipe->scale,
                                        .quantum = recipe->quantum,
                                        .zero_point = (float)recipe->zero_point,
                                        .dtype = recipe->dtype};
        for (size_t i = 0; i < 3; i++) {
            size_t c = planes == r->channels ? plane : i;
            scaling.mean[i] = recipe->mean[c];
            scaling.std[i] = recipe->std[c];
        }
        void *y = (char *)r->tensor + plane * n * dtype_size(recipe->dtype);
        if (recipe->dtype == DTYPE_F16)
            scale_to_halves(r, y, r->canvas + plane * n, n, scaling);
        else
            r->kernels.scale(y, r->canvas + plane * n, n, &scaling);
    }
}
