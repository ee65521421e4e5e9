#include "daemon/commands/profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/region.h"
#include "daemon/commands/report.h"
#include "daemon/commands/trial_gpu.h"
#include "daemon/util/sample.h"

/* Noise only ever adds time, so each figure is the best of this many runs. */
enum { MIN_RUNS = 5, MAX_RUNS = 1000 };
static const uint64_t MEASURING_NS = NS_PER_S;

struct profile {
    const struct sample *sample;
    size_t n_steps, n_outputs;
    struct region region;
    struct step_info *steps;
    struct gpu_slot *slot; /* or NULL */
    size_t steps_seen;     /* in the current run on the GPU */
    void **outputs;
    uint64_t *step_ns, *best_step_ns, best_run_ns;
    int runs;
    bool ok;
    struct error *err;
};

/* A step, or the sum of several. */
struct row {
    const char *op_name;
    size_t steps;
    double ns, operations, moved_bytes;
};

static bool make_steps(struct profile *p, size_t count)
{
    p->n_steps = count;
    p->steps = region_new(&p->region, count, sizeof *p->steps);
    p->step_ns = region_new(&p->region, count, sizeof *p->step_ns);
    p->best_step_ns = region_new(&p->region, count, sizeof *p->best_step_ns);
    return (p->steps && p->step_ns && p->best_step_ns) || error_no_memory(p->err);
}

static bool profile_init(struct profile *p, const struct sample *sample, struct error *err)
{
    const struct binding_info *info = binding_info(sample->binding);
    *p = (struct profile){.sample = sample, .err = err};
    p->outputs = region_new(&p->region, sample->info->n_outputs, sizeof *p->outputs);
    if (!p->outputs)
        return error_no_memory(err);
    for (; info->outputs && p->n_outputs < sample->info->n_outputs; p->n_outputs++) {
        p->outputs[p->n_outputs] = mem_aligned(tensor_bytes(&info->outputs[p->n_outputs]));
        if (!p->outputs[p->n_outputs])
            return error_no_memory(err);
    }
    return true;
}

static void profile_clear(struct profile *p)
{
    for (size_t i = 0; i < p->n_outputs; i++)
        mem_free(p->outputs[i]);
    region_clear(&p->region);
}

static void keep_best(uint64_t *best_ns, uint64_t ns, bool first)
{
    *best_ns = first ? ns : MIN(*best_ns, ns);
}

static bool discard(void *context UNUSED, size_t output UNUSED, const struct tensor *result UNUSED,
                    struct error *err UNUSED)
{
    return true;
}

static void note_gpu_step(void *context, const struct step_info *step, uint64_t ns)
{
    struct profile *p = context;
    if (p->steps_seen < p->n_steps) {
        p->steps[p->steps_seen] = *step;
        p->step_ns[p->steps_seen] = ns;
    }
    p->steps_seen++;
}

/* A GPU is timed twice: step by step, and as a request would run. */
static bool run_once(struct profile *p, struct worker *worker, const struct run *run,
                     uint64_t *run_ns)
{
    const struct binding *binding = p->sample->binding;
    p->steps_seen = 0;
    if (p->slot && !binding_time_on_gpu(binding, p->slot, run, note_gpu_step, p, p->err))
        return false;
    bool used_gpu = false;
    uint64_t start_ns = clock_now_ns();
    if (!(p->slot ? binding_run_on_gpu(binding, p->slot, run, &used_gpu, p->err)
                  : binding_run(binding, worker, run, p->err)))
        return false;
    *run_ns = clock_now_ns() - start_ns;
    return used_gpu || !p->slot ||
           error_set(p->err, ERROR_UNSUPPORTED, "this request does not run on the GPU");
}

static bool list_steps(struct profile *p, const struct run *run)
{
    const struct binding_info *info = binding_info(p->sample->binding);
    uint64_t ignored_ns;
    if (p->slot)
        return run_once(p, NULL, run, &ignored_ns) &&
               make_steps(p, info->outputs ? p->steps_seen : 0);
    if (!make_steps(p, info->n_steps))
        return false;
    for (size_t step = 0; step < p->n_steps; step++)
        p->steps[step] = binding_step_info(p->sample->binding, step);
    return true;
}

static void measure(void *context, struct worker *worker)
{
    struct profile *p = context;
    struct run run = {.inputs = p->sample->inputs, .outputs = p->outputs, .deliver = discard};
    if (!list_steps(p, &run))
        return;
    run.step_ns = p->slot ? NULL : p->step_ns;
    uint64_t stop_ns = clock_now_ns() + MEASURING_NS;
    for (; p->runs < MIN_RUNS || (p->runs < MAX_RUNS && clock_now_ns() < stop_ns); p->runs++) {
        memset(p->step_ns, 0, p->n_steps * sizeof *p->step_ns);
        uint64_t run_ns;
        p->ok = run_once(p, worker, &run, &run_ns);
        if (!p->ok)
            return;
        keep_best(&p->best_run_ns, run_ns, p->runs == 0);
        for (size_t step = 0; step < p->n_steps; step++)
            keep_best(&p->best_step_ns[step], p->step_ns[step], p->runs == 0);
    }
}

static struct row step_row(const struct profile *p, size_t step)
{
    struct step_info info = p->steps[step];
    return (struct row){info.op_name, 1, (double)p->best_step_ns[step], info.operations,
                        (double)info.moved_bytes};
}

static void add_row(struct row *sum, struct row row)
{
    sum->steps += row.steps;
    sum->ns += row.ns;
    sum->operations += row.operations;
    sum->moved_bytes += row.moved_bytes;
}

static int slowest_first(const void *a, const void *b)
{
    double a_ns = ((const struct row *)a)->ns, b_ns = ((const struct row *)b)->ns;
    return (a_ns < b_ns) - (a_ns > b_ns);
}

struct table {
    struct buffer *out;
    struct row total;
    double peak_gflops; /* 0 if it is not known */
    int op_width, output_width;
};

static void print_heading(const struct table *t, const char *first)
{
    buffer_printf(t->out, "\n%5s  %-*s %10s %6s %8s %5s %7s", first, t->op_width, "operator", "us",
                  "share", "GFLOP/s", "peak", "GB/s");
}

static void print_figures(const struct table *t, size_t first, struct row row)
{
    double ns = MAX(row.ns, 1), gflops = row.operations / ns;
    buffer_printf(t->out, "%5zu  %-*s %10.1f %5.1f%% ", first, t->op_width, row.op_name,
                  row.ns / 1e3, 100 * row.ns / MAX(t->total.ns, 1));
    if (row.operations > 0 && !t->peak_gflops)
        buffer_printf(t->out, "%8.1f %5s", gflops, "-");
    else if (row.operations > 0)
        buffer_printf(t->out, "%8.1f %4.0f%%", gflops, 100 * gflops / t->peak_gflops);
    else
        buffer_printf(t->out, "%8s %5s", "-", "-");
    buffer_printf(t->out, " %7.1f", row.moved_bytes / ns);
}

static int output_text_length(const struct tensor *output)
{
    return (int)(strlen(dtype_name(output->dtype)) + strlen(shape_text(&output->shape).text));
}

static void print_steps(const struct table *t, const struct profile *p)
{
    print_heading(t, "step");
    buffer_printf(t->out, "  %-*s  node\n", t->output_width, "output");
    for (size_t step = 0; step < p->n_steps; step++) {
        struct step_info info = p->steps[step];
        print_figures(t, step + 1, step_row(p, step));
        buffer_printf(t->out, "  %s%s%*s  %s\n", dtype_name(info.output.dtype),
                      shape_text(&info.output.shape).text,
                      t->output_width - output_text_length(&info.output), "", info.node_name);
    }
}

/* `sums` is zeroed, with room for every step. */
static void print_operators(const struct table *t, const struct profile *p, struct row *sums)
{
    size_t count = 0;
    for (size_t step = 0; step < p->n_steps; step++) {
        struct row row = step_row(p, step);
        size_t i = 0;
        while (i < count && strcmp(sums[i].op_name, row.op_name) != 0)
            i++;
        count += i == count;
        sums[i].op_name = row.op_name;
        add_row(&sums[i], row);
    }
    qsort(sums, count, sizeof *sums, slowest_first);

    print_heading(t, "steps");
    for (size_t i = 0; i <= count; i++) {
        struct row row = i < count ? sums[i] : t->total;
        buffer_puts(t->out, "\n");
        print_figures(t, row.steps, row);
    }
    buffer_puts(t->out, "\n");
}

static bool print_tables(struct buffer *out, const struct profile *p, double peak_gflops)
{
    struct table t = {out, {.op_name = "total"}, peak_gflops, sizeof "operator", sizeof "output"};
    for (size_t step = 0; step < p->n_steps; step++) {
        struct step_info info = p->steps[step];
        add_row(&t.total, step_row(p, step));
        t.op_width = MAX(t.op_width, (int)strlen(info.op_name));
        t.output_width = MAX(t.output_width, output_text_length(&info.output));
    }
    AUTO_FREE struct row *sums = mem_new(p->n_steps, sizeof *sums);
    if (!sums)
        return error_no_memory(p->err);
    print_steps(&t, p);
    print_operators(&t, p, sums);
    return true;
}

static bool profile_run(struct profile *p, int threads)
{
    OWNED(pool) *pool = pool_new(threads, NULL, p->err);
    if (pool)
        pool_call(pool, measure, p);
    return pool && p->ok;
}

/* Returns the peak that it names. */
static double print_processor(struct buffer *out, const struct model *model,
                              const struct sample *sample, const struct settings *settings)
{
    int threads = settings->threads;
    double peak_gflops = threads * model_peak_operations_per_s(model) / 1e9;
    buffer_printf(out, "memory   %s of weights, %s of arena\n",
                  size_text(sample->info->weight_bytes).text,
                  size_text(binding_info(sample->binding)->arena_bytes).text);
    buffer_printf(out, "kernels  %s on %d thread%s, with a float peak of %.1f GFLOP/s\n",
                  kernel_family_name(kernel_family_resolve(settings->kernels)), threads,
                  threads == 1 ? "" : "s", peak_gflops);
    return peak_gflops;
}

bool profile_model(const struct settings *settings, struct error *err)
{
    const char *path = settings->profile_file;
    struct model_options options = settings_model_options(settings);
    SCOPED(trial_gpu) trial = {0};
    if (settings->device.choice == DEVICE_CUDA &&
        !trial_gpu_init(&trial, settings, path, &options, err))
        return false;
    OWNED(model) *model = model_load(path, &options, err);
    SCOPED(sample) sample = {0};
    SCOPED(profile) profile = {0};
    if (!model ||
        !sample_init(&sample, model, settings->shapes.items, settings->shapes.count, err) ||
        !profile_init(&profile, &sample, err))
        return false;
    if (trial.gpu && model_placement(model, trial.gpu).refusal) {
        *err = *model_placement(model, trial.gpu).refusal;
        error_prefix(err, "%s does not run on %s", path, gpu_info(trial.gpu).name);
        return false;
    }
    profile.slot = trial.gpu ? gpu_slot(trial.gpu, 0) : NULL;
    if (!profile_run(&profile, trial.gpu ? 1 : settings->threads))
        return false;

    SCOPED(buffer) out = {0};
    buffer_printf(&out, "model    %s\nrequest  ", path);
    sample_describe(&sample, &out);
    buffer_puts(&out, "\n");
    double peak_gflops = 0;
    if (trial.gpu)
        trial_gpu_describe(&trial, model, &out);
    else
        peak_gflops = print_processor(&out, model, &sample, settings);
    if (!binding_info(sample.binding)->outputs)
        buffer_puts(&out, "\nThe model runs in stages, whose steps are not timed one by one.\n");
    else if (!print_tables(&out, &profile, peak_gflops))
        return false;
    buffer_printf(&out, "\nThe best of %d runs took %.3f ms. Each step shows its own best time.\n",
                  profile.runs, (double)profile.best_run_ns / 1e6);
    return report_write(&out, err);
}
