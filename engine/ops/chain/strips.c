/* Runs a Chain. For a strip of the output's rows, it works back to the rows that each layer must
 * add, and then runs the layers' own operators on those. A thread that goes on to the next strip
 * keeps the rows that the two share; one that starts elsewhere computes them again. */
#include <stdatomic.h>
#include <string.h>

#include "base/checked.h"
#include "base/mem.h"
#include "engine/ops/chain/chain.h"
#include "engine/ops/conv/tiling.h"

/* With fewer rows than this in all, there may be too few strips for the threads. */
enum { FEWEST_ROWS_TO_SHARE = 16 };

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
    uint64_t run_number; /* tells this run's rows from those that an earlier one left */
};

/* What a set of buffers holds. */
struct progress {
    uint64_t run_number;
    size_t next_task;
    struct rows held[CHAIN_MOST_LAYERS];
};

static int64_t clamp_row(int64_t row, int64_t lowest, int64_t highest)
{
    return MIN(MAX(row, lowest), highest);
}

static int64_t least_common_multiple(int64_t a, int64_t b)
{
    int64_t multiple = a;
    while (multiple % b)
        multiple += a;
    return multiple;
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
    /* A last, partial tile of Winograd's reads on to the image's end. */
    int64_t end =
        out.end == down->out ? height : (out.end - 1) * down->stride - down->before + down->kernel;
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
            int64_t begin = MIN(needed[i].begin, needed[i].end), grain = stage->grain;
            int64_t end = MIN((needed[i].end + grain - 1) / grain * grain, stage->height);
            needed[i] = (struct rows){begin - begin % grain, MAX(end, held[i].end)};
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

static size_t count_grains(const struct job *job)
{
    return ceil_div((size_t)job->stages[job->last].height, (size_t)job->stages[job->last].grain);
}

static struct rows strip_rows(const struct job *job, size_t strip)
{
    const struct stage *last = &job->stages[job->last];
    int64_t begin = (int64_t)share_start(count_grains(job), job->strips, strip);
    int64_t end = (int64_t)share_start(count_grains(job), job->strips, strip + 1);
    return (struct rows){begin * last->grain, MIN(end * last->grain, last->height)};
}

/* Sizes the buffers for strips [begin, end). A thread that starts afresh needs the most. */
static size_t size_buffers(struct job *job, size_t begin, size_t end)
{
    struct rows none[CHAIN_MOST_LAYERS] = {0};
    struct rows needed[CHAIN_MOST_LAYERS], missing[CHAIN_MOST_LAYERS];
    for (size_t i = 0; i < job->last; i++)
        job->stages[i].capacity = 0;
    for (size_t strip = begin; strip < end; strip++) {
        plan_strip(job, strip_rows(job, strip), none, needed, missing);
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

/* The layers that a Concat joins write into its buffer, whose grain must suit them all. */
static void house_parts(struct job *job, size_t index)
{
    const struct chain_layer *layer = &job->attrs->layers[index];
    struct stage *stage = &job->stages[index];
    for (size_t j = 0, channel = 0; j < chain_layer_n_inputs(layer); j++) {
        struct stage *part = &job->stages[layer->inputs[j] - CHAIN_RESULTS];
        part->home = index;
        part->first_channel = channel;
        part->row_floats = 0;
        stage->grain = least_common_multiple(stage->grain, part->grain);
        channel += (size_t)job->slots[layer->inputs[j]].shape.dims[3];
    }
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
        stage->grain = (int64_t)MAX(weights->shortcut.tile.height, 1);
    }
    if (layer->kind == CHAIN_CONCAT)
        house_parts(job, index);
}

static void cut_into(struct job *job, size_t strips)
{
    job->strips = MIN(strips, count_grains(job));
    job->buffer_bytes = size_buffers(job, 0, job->strips);
}

/* The fewest strips that leave half of the cache to the weights and the input. */
static size_t count_strips(struct job *job)
{
    size_t room = job->step->kernels->cache_bytes / 2, grains = count_grains(job);
    size_t row_bytes = job->step->n_out > 1 ? job->stages[job->last].row_floats * sizeof(float) : 0;
    for (job->strips = 1; job->strips < grains; job->strips += job->strips / 2 + 1) {
        struct rows rows = strip_rows(job, job->strips / 2);
        size_t bytes = size_buffers(job, job->strips / 2, job->strips / 2 + 1);
        if (bytes <= room && (size_t)(rows.end - rows.begin) * row_bytes <= room - bytes)
            break;
    }
    return job->strips;
}

/* As for one thread, since the workspace is sized before the threads are known. */
static void job_init(struct job *job, const struct step *step)
{
    job->step = step;
    job->attrs = step->attrs;
    job->last = job->attrs->n_layers - 1;
    job->images = (size_t)step->out->shape.dims[0];
    chain_step_slots(step, job->slots);
    for (size_t i = 0; i <= job->last; i++)
        describe_stage(job, i);
    cut_into(job, count_strips(job));
}

/* Then the buffers are in the workspace, and the threads share each layer of each strip. */
static bool may_share_layers(const struct job *job)
{
    return job->buffer_bytes > NESTING_BYTES ||
           job->images * count_grains(job) < FEWEST_ROWS_TO_SHARE;
}

/* Gives each thread as many strips, and at least two, so that a slow one can be relieved. */
static void share_strips(struct job *job, size_t threads)
{
    size_t alone = job->strips, strips = MAX(alone, ceil_div(2 * threads, job->images));
    strips = job->images % threads ? round_up(strips, threads) : strips;
    if (threads > 1 && strips != alone)
        cut_into(job, strips);
    if (job->buffer_bytes > NESTING_BYTES)
        cut_into(job, alone);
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
    struct rows rows = strip_rows(job, task % job->strips);
    if (progress->run_number != job->run_number || progress->next_task != task || rows.begin == 0)
        *progress = (struct progress){.run_number = job->run_number};
    progress->next_task = task + 1;

    struct strip strip = {job, task / job->strips, buffers, progress->held, parallel};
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

size_t chain_workspace_bytes(const struct step *step)
{
    if (!shape_span(&step->out->shape, 0, 2))
        return 0;
    struct job job;
    job_init(&job, step);
    return may_share_layers(&job) ? MAX(job.buffer_bytes, 1) : 0;
}

bool chain_run(const struct step *step, struct error *err UNUSED)
{
    static atomic_uint_fast64_t runs;
    struct job job;
    job.run_number = ++runs;
    job_init(&job, step);
    size_t threads = step->parallel->threads;
    if (!may_share_layers(&job) ||
        (job.buffer_bytes <= NESTING_BYTES && job.images * count_grains(&job) >= 3 * threads)) {
        share_strips(&job, threads);
        step_parallel(step, job.images * job.strips, run_task, &job);
        return true;
    }
    struct progress progress = {0};
    for (size_t task = 0; task < job.images * job.strips; task++)
        run_strip(&job, task, &progress, step->workspace, step->parallel);
    return true;
}
