/* Runs a Chain. For a strip of the output's rows, it works back to the rows that each layer must
 * add, and then runs the layers' own operators on those. A thread that goes on to the next strip
 * keeps the rows that the two share; one that starts elsewhere computes them again. */
#include <stdatomic.h>
#include <string.h>

#include "base/checked.h"
#include "base/mem.h"
#include "engine/ops/chain/chain.h"
#include "engine/ops/conv/conv.h"

/* With fewer rows than this in all, the threads share each layer instead of the strips. */
enum { FEWEST_ROWS_TO_SHARE = 12 };

struct rows {
    int64_t begin, end;
};

struct stage {
    struct window_axis down, across; /* how it reads input 0, if it has a window */
    size_t home;                     /* the layer whose buffer it writes: itself, or its Concat */
    size_t first_channel;            /* within that */
    /* Of its own buffer. Winograd's tiles must lie as they do in the whole image. */
    int64_t height, grain, capacity;
    size_t row_floats, offset_floats;
};

struct job {
    const struct step *step;
    const struct chain_attrs *attrs;
    struct tensor slots[CHAIN_SLOTS];
    struct stage stages[CHAIN_MOST_LAYERS];
    size_t last, images, strips, buffer_bytes;
    int64_t strip_rows;
    uint64_t serial;
};

/* What a set of buffers holds. */
struct progress {
    uint64_t serial;
    size_t next_task;
    struct rows held[CHAIN_MOST_LAYERS];
};

static int64_t clamp_row(int64_t row, int64_t lowest, int64_t highest)
{
    return MIN(MAX(row, lowest), highest);
}

static bool has_window(const struct job *job, size_t index)
{
    const struct chain_layer *layer = &job->attrs->layers[index];
    return layer->kind == CHAIN_POOL ||
           (layer->kind == CHAIN_CONV && job->slots[layer->inputs[CONV_FILTER]].shape.rank == 4);
}

static bool is_image_input(const struct job *job, const struct chain_layer *layer, size_t input)
{
    return layer->inputs[input] != CHAIN_ABSENT &&
           job->slots[layer->inputs[input]].shape.rank == 4 &&
           !op_input_in(chain_layer_op(layer->kind)->parameter_inputs, input);
}

/* The rows of a layer's input that some rows of its result depend on. */
static struct rows rows_read(const struct job *job, size_t index, size_t input, struct rows out)
{
    int64_t height = job->slots[job->attrs->layers[index].inputs[input]].shape.dims[1];
    if (input != 0 || !has_window(job, index))
        return height == 1 ? (struct rows){0, 1} : out;
    const struct window_axis *down = &job->stages[index].down;
    int64_t begin = clamp_row(out.begin * down->stride - down->before, 0, height);
    int64_t end = (out.end - 1) * down->stride - down->before + down->kernel;
    return (struct rows){begin, clamp_row(end, begin, height)};
}

/* Finds the rows that each buffer must hold for a strip, and those of them that it lacks. */
static void plan_strip(const struct job *job, struct rows strip, const struct rows *held,
                       struct rows *needed, struct rows *missing)
{
    for (size_t i = 0; i < job->last; i++)
        needed[i] = (struct rows){job->stages[i].height, 0};
    needed[job->last] = strip;
    for (size_t i = job->last + 1; i-- > 0;) {
        const struct stage *stage = &job->stages[i];
        const struct chain_layer *layer = &job->attrs->layers[i];
        if (stage->home == i) {
            int64_t mask = stage->grain - 1;
            needed[i].begin = MIN(needed[i].begin, needed[i].end) & ~mask;
            needed[i].end = MAX(MIN((needed[i].end + mask) & ~mask, stage->height), held[i].end);
            missing[i] = (struct rows){MAX(needed[i].begin, held[i].end), needed[i].end};
        }
        for (size_t j = 0; layer->kind != CHAIN_CONCAT && j < CHAIN_LAYER_INPUTS; j++) {
            if (layer->inputs[j] < CHAIN_RESULTS)
                continue;
            struct rows read = rows_read(job, i, j, missing[stage->home]);
            struct rows *source = &needed[layer->inputs[j] - CHAIN_RESULTS];
            *source = (struct rows){MIN(source->begin, read.begin), MAX(source->end, read.end)};
        }
    }
}

/* Sizes the buffers for strips that start at `first` and every `step` rows after it. A thread that
 * starts afresh needs the most. */
static size_t size_buffers(struct job *job, int64_t strip_rows, int64_t first, int64_t step)
{
    int64_t height = job->stages[job->last].height;
    struct rows none[CHAIN_MOST_LAYERS] = {0}, needed[CHAIN_MOST_LAYERS],
                missing[CHAIN_MOST_LAYERS];
    for (size_t i = 0; i < job->last; i++)
        job->stages[i].capacity = 0;
    for (int64_t row = first; row < height; row += step) {
        plan_strip(job, (struct rows){row, MIN(row + strip_rows, height)}, none, needed, missing);
        for (size_t i = 0; i < job->last; i++)
            job->stages[i].capacity = MAX(job->stages[i].capacity, needed[i].end - needed[i].begin);
    }
    size_t floats = 0;
    for (size_t i = 0; i < job->last; i++) {
        struct stage *stage = &job->stages[i];
        stage->offset_floats = floats;
        size_t own =
            round_up((size_t)stage->capacity * stage->row_floats, MEM_ALIGNMENT / sizeof(float));
        if (!checked_add(floats, own, &floats))
            return SIZE_MAX;
    }
    return floats > SIZE_MAX / sizeof(float) ? SIZE_MAX : floats * sizeof(float);
}

static void describe_stage(struct job *job, size_t index)
{
    const struct chain_layer *layer = &job->attrs->layers[index];
    const int64_t *x = job->slots[layer->inputs[0]].shape.dims;
    const int64_t *y = job->slots[CHAIN_RESULTS + index].shape.dims;
    struct stage *stage = &job->stages[index];
    *stage = (struct stage){
        .home = index, .height = y[1], .grain = 1, .row_floats = (size_t)(y[2] * y[3])};
    if (has_window(job, index)) {
        bool is_conv = layer->kind == CHAIN_CONV;
        const struct window *window =
            is_conv ? &layer->attrs.conv.window : &layer->attrs.pool.window;
        const int64_t *kernel = is_conv ? job->slots[layer->inputs[CONV_FILTER]].shape.dims + 1
                                        : layer->attrs.pool.kernel;
        stage->down = window_resolve(window, 0, x[1], kernel[0], y[1]);
        stage->across = window_resolve(window, 1, x[2], kernel[1], y[2]);
    }
    size_t offset = ((const struct chain_weights *)job->step->prepared)->offsets[index];
    if (offset) {
        const struct conv_weights *weights =
            (const void *)((const char *)job->step->prepared + offset);
        stage->grain = (int64_t)MAX(weights->tile, 1);
    }
    for (size_t j = 0, channel = 0; layer->kind == CHAIN_CONCAT && j < chain_layer_n_inputs(layer);
         j++) {
        struct stage *part = &job->stages[layer->inputs[j] - CHAIN_RESULTS];
        part->home = index;
        part->first_channel = channel;
        part->row_floats = 0;
        stage->grain = MAX(stage->grain, part->grain);
        channel += (size_t)job->slots[layer->inputs[j]].shape.dims[3];
    }
}

/* The tallest strips that leave most of the cache to the weights, the input and the output. */
static void choose_strips(struct job *job, size_t threads)
{
    int64_t height = job->stages[job->last].height, grain = job->stages[job->last].grain;
    int64_t middle = height / 2 / grain * grain, most = height;
    if (threads > 1)
        most = (int64_t)ceil_div((size_t)height, ceil_div(4 * threads, job->images));
    size_t room = job->step->kernels->cache_bytes * 3 / 8;
    int64_t rows = grain;
    for (; 2 * rows <= most; rows *= 2)
        if (size_buffers(job, 2 * rows, MAX(middle - rows, 0), height) > room)
            break;
    job->strip_rows = rows;
    job->strips = ceil_div((size_t)height, (size_t)rows);
    job->buffer_bytes = size_buffers(job, rows, 0, rows);
}

/* Returns whether the threads take whole strips, with buffers in their scratch memory. */
static bool job_init(struct job *job, const struct step *step, size_t threads)
{
    job->step = step;
    job->attrs = step->attrs;
    job->last = job->attrs->n_layers - 1;
    job->images = (size_t)step->out->shape.dims[0];
    chain_step_slots(step, job->slots);
    for (size_t i = 0; i <= job->last; i++)
        describe_stage(job, i);

    choose_strips(job, 1); /* the workspace is sized before the threads are known */
    if (job->buffer_bytes > NESTING_BYTES ||
        job->images * (size_t)job->stages[job->last].height < FEWEST_ROWS_TO_SHARE)
        return false;
    if (threads > 1)
        choose_strips(job, threads);
    return true;
}

/* One strip on its way through. */
struct strip {
    const struct job *job;
    size_t image;
    float *buffers;
    struct rows *held;
    struct parallel *parallel;
};

static size_t output_pixel_stride(const struct step *step)
{
    return step->out_row_stride ? step->out_row_stride : (size_t)step->out->shape.dims[3];
}

/* Some rows of the current image in a slot, and the floats from pixel to pixel there. */
static struct tensor rows_of(const struct strip *strip, int slot, struct rows rows, size_t *stride)
{
    const struct job *job = strip->job;
    struct tensor part = job->slots[slot];
    size_t images = (size_t)part.shape.dims[0], height = (size_t)part.shape.dims[1];
    size_t width = (size_t)part.shape.dims[2], first_channel = 0;
    size_t row = (images > 1 ? strip->image * height : 0) + (size_t)rows.begin;
    *stride = (size_t)part.shape.dims[3];
    if (slot >= CHAIN_RESULTS) {
        size_t home = job->stages[slot - CHAIN_RESULTS].home;
        first_channel = job->stages[slot - CHAIN_RESULTS].first_channel;
        if (home == job->last) {
            part.data = job->step->out->data;
            *stride = output_pixel_stride(job->step);
        } else {
            part.data = strip->buffers + job->stages[home].offset_floats;
            *stride = (size_t)job->slots[CHAIN_RESULTS + home].shape.dims[3];
            row = (size_t)(rows.begin - strip->held[home].begin);
        }
    }
    if (part.data)
        part.data = (float *)part.data + row * width * *stride + first_channel;
    part.shape.dims[0] = 1;
    part.shape.dims[1] = rows.end - rows.begin;
    return part;
}

static void transpose_rows(const struct strip *strip, const struct tensor *x, struct rows rows,
                           float *y)
{
    size_t channels = (size_t)x->shape.dims[1], width = (size_t)x->shape.dims[3];
    size_t plane = (size_t)x->shape.dims[2] * width,
           image = x->shape.dims[0] > 1 ? strip->image : 0;
    const float *from =
        (const float *)x->data + image * channels * plane + (size_t)rows.begin * width;
    strip->job->step->kernels->transpose.of_32_bits(y, (ptrdiff_t)channels, from, (ptrdiff_t)plane,
                                                    channels,
                                                    (size_t)(rows.end - rows.begin) * width);
}

/* The window with which some rows of the input give some rows of the result. */
static void shift_window(const struct stage *stage, struct rows in, struct rows out,
                         struct window *window)
{
    window->padding = PADDING_EXPLICIT;
    window->pads_before[0] = in.begin - (out.begin * stage->down.stride - stage->down.before);
    window->pads_after[0] = stage->down.after;
    window->pads_before[1] = stage->across.before;
    window->pads_after[1] = stage->across.after;
}

static void run_layer(const struct strip *strip, size_t index, struct rows rows)
{
    const struct job *job = strip->job;
    const struct chain_layer *layer = &job->attrs->layers[index];
    struct tensor operands[CHAIN_LAYER_INPUTS + 1], *y = &operands[CHAIN_LAYER_INPUTS];
    struct step step = chain_layer_step(job->step, index, job->slots, operands);
    *y = rows_of(strip, (int)(CHAIN_RESULTS + index), rows, &step.out_row_stride);
    if (!shape_count(&y->shape))
        return;
    if (layer->kind == CHAIN_TO_PIXELS) {
        transpose_rows(strip, operands, rows, y->data);
        return;
    }

    size_t dense;
    for (size_t j = 0; j < CHAIN_LAYER_INPUTS; j++)
        if (is_image_input(job, layer, j))
            operands[j] = rows_of(strip, layer->inputs[j], rows_read(job, index, j, rows), &dense);
    union chain_layer_attrs attrs = layer->attrs;
    if (has_window(job, index))
        shift_window(&job->stages[index], rows_read(job, index, 0, rows), rows,
                     layer->kind == CHAIN_CONV ? &attrs.conv.window : &attrs.pool.window);
    step.attrs = &attrs;
    step.parallel = strip->parallel;
    struct error impossible; /* none of these operators fails on floats */
    chain_layer_op(layer->kind)->run(&step, &impossible);
}

/* Moves the rows that are still needed to the buffer's start, if the new ones would not fit. */
static void make_room(const struct strip *strip, size_t index, struct rows needed)
{
    const struct stage *stage = &strip->job->stages[index];
    struct rows *held = &strip->held[index];
    float *buffer = strip->buffers + stage->offset_floats;
    if (needed.begin >= held->end) {
        held->begin = needed.begin;
    } else if (needed.end - held->begin > stage->capacity) {
        memmove(buffer, buffer + (size_t)(needed.begin - held->begin) * stage->row_floats,
                (size_t)(held->end - needed.begin) * stage->row_floats * sizeof(float));
        held->begin = needed.begin;
    }
    held->end = needed.end;
}

static void average_rows(const struct strip *strip, struct rows rows)
{
    const struct step *step = strip->job->step;
    const int64_t *dims = step->out->shape.dims;
    size_t width = (size_t)dims[2], channels = (size_t)dims[3], stride = output_pixel_stride(step);
    size_t first = strip->image * (size_t)dims[1] + (size_t)rows.begin;
    size_t count = (size_t)(rows.end - rows.begin);
    float *means = (float *)step->out[1].data + first * channels;
    for (size_t i = 0; i < count; i++) {
        const float *row =
            width ? (const float *)step->out->data + (first + i) * width * stride : means;
        step->kernels->fold.columns(means + i * channels, row, width, stride, channels, FOLD_SUM);
    }
    struct unary divide = {UNARY_AFFINE, 1 / (float)width, 0};
    step->kernels->elementwise.unary_f32(means, means, count * channels, &divide);
}

static void run_strip(const struct job *job, size_t task, struct progress *progress, float *buffers,
                      struct parallel *parallel)
{
    int64_t first = (int64_t)(task % job->strips) * job->strip_rows;
    if (progress->serial != job->serial || progress->next_task != task || first == 0)
        *progress = (struct progress){.serial = job->serial};
    progress->next_task = task + 1;

    struct strip strip = {job, task / job->strips, buffers, progress->held, parallel};
    struct rows rows = {first, MIN(first + job->strip_rows, job->stages[job->last].height)};
    struct rows needed[CHAIN_MOST_LAYERS], missing[CHAIN_MOST_LAYERS];
    plan_strip(job, rows, strip.held, needed, missing);
    for (size_t i = 0; i < job->last; i++)
        if (job->stages[i].home == i)
            make_room(&strip, i, needed[i]);
    for (size_t i = 0; i <= job->last; i++) {
        struct rows own = missing[job->stages[i].home];
        if (own.begin < own.end && job->attrs->layers[i].kind != CHAIN_CONCAT)
            run_layer(&strip, i, own);
    }
    if (job->step->n_out > 1)
        average_rows(&strip, rows);
}

struct serial {
    struct parallel parallel;
    void *scratch;
};

static void run_serially(struct parallel *parallel, size_t n_tasks, task_function *function,
                         const void *context)
{
    for (size_t task = 0; task < n_tasks; task++)
        function(context, task, CONTAINER_OF(parallel, struct serial, parallel)->scratch);
}

static void run_task(const void *context, size_t task, void *scratch)
{
    static _Thread_local struct progress progress; /* of this thread's nesting memory */
    struct serial serial = {{.run = run_serially, .threads = 1}, scratch};
    run_strip(context, task, &progress, (float *)((char *)scratch + SCRATCH_BYTES),
              &serial.parallel);
}

static bool has_no_rows(const struct step *step)
{
    return !shape_span(&step->out->shape, 0, 2);
}

size_t chain_workspace_bytes(const struct step *step)
{
    struct job job;
    return has_no_rows(step) || job_init(&job, step, 1) ? 0 : MAX(job.buffer_bytes, 1);
}

bool chain_run(const struct step *step, struct error *err UNUSED)
{
    static atomic_uint_fast64_t runs;
    struct job job;
    job.serial = ++runs;
    if (job_init(&job, step, step->parallel->threads)) {
        step_parallel(step, job.images * job.strips, run_task, &job);
        return true;
    }
    struct progress progress = {0};
    for (size_t task = 0; task < job.images * job.strips; task++)
        run_strip(&job, task, &progress, step->workspace, step->parallel);
    return true;
}
