/* engine/replica.c: makes a model's replicas, and runs requests on them. */
#include "engine/replica.h"

#include "base/clock.h"
#include "engine/device/clone.h"
#include "engine/passes/passes.h"

static void replica_refuse(struct replica *replica, const struct error *why)
{
    if (atomic_exchange(&replica->is_refusing, true))
        return;
    replica->refusal = *why;
    replica->verdict = VERDICT_REFUSED;
}

static bool check_worth(const struct gpu_target *target, struct error *err)
{
    if (target->n_partitions)
        return true;
    if (target->obstacle[0])
        return error_set(err, ERROR_UNSUPPORTED,
                         "the GPU has no kernel for %s, and the rest is too light to send there",
                         target->obstacle);
    return error_set(err, ERROR_UNSUPPORTED, "it has no work that would gain from a GPU");
}

/* Takes the graph. */
static bool build(struct replica *replica, struct model *model, struct graph *graph,
                  struct compilation compilation, bool is_trusted, struct error *err)
{
    OWNED(graph) *owned = graph;
    struct gpu_target *target = &replica->target;
    if (!graph || !gpu_enter(target->gpu, err))
        return false;
    compilation.target = target;
    compilation.skipped_passes |= PASS_CPU_ONLY;
    replica->model = model_compile_part(MOVE(owned), PART_WHOLE, &compilation, err);
    if (!replica->model || !check_worth(target, err) ||
        (!is_trusted &&
         !replica_try(replica, model, gpu_loading_slot(target->gpu), &is_trusted, err)))
        return false;

    size_t host_bytes = replica->model->info.weight_bytes;
    /* Until there is a verdict, an audit may need the originals. */
    for (struct gpu_program *placed = target->newest; is_trusted && placed; placed = placed->older)
        host_bytes -= gpu_program_drop_originals(placed);
    model->info.weight_bytes += host_bytes;
    replica->verdict = is_trusted ? VERDICT_AGREES : VERDICT_PENDING;
    return true;
}

bool replicas_new(struct model *model, struct graph *source, const struct model_options *options,
                  const struct compilation *compilation, struct error *err)
{
    OWNED(graph) *owned = source;
    model->replicas = mem_new(options->n_gpus, sizeof *model->replicas);
    if (!model->replicas)
        return error_no_memory(err);
    while (model->n_replicas < options->n_gpus) {
        struct gpu *gpu = options->gpus[model->n_replicas];
        struct replica *replica = &model->replicas[model->n_replicas++];
        replica->target = (struct gpu_target){.gpu = gpu, .precision = options->precision};
        struct graph *graph =
            model->n_replicas == options->n_gpus ? MOVE(owned) : graph_clone(owned, err);

        struct gpu_slot *slot = gpu_loading_slot(gpu);
        pthread_mutex_lock(&slot->lock);
        bool is_built = build(replica, model, graph, *compilation, options->trusts_gpus, err);
        if (!gpu->is_failing)
            slot_release(slot);
        pthread_mutex_unlock(&slot->lock);
        if (is_built)
            continue;
        model_free(MOVE(replica->model));
        replica->target = (struct gpu_target){.gpu = gpu, .precision = options->precision};
        replica_refuse(replica, err);
        if (err->code == ERROR_NO_MEMORY)
            return false;
    }
    return true;
}

void replicas_free(struct model *model) /* NOLINT(misc-no-recursion): a replica has no replicas */
{
    for (size_t i = 0; i < model->n_replicas; i++)
        model_free(model->replicas[i].model);
    mem_free(model->replicas);
}

static struct replica *replica_on(const struct model *model, const struct gpu *gpu)
{
    for (size_t i = 0; i < model->n_replicas; i++)
        if (model->replicas[i].target.gpu == gpu)
            return &model->replicas[i];
    return NULL;
}

struct placement model_placement(const struct model *model, const struct gpu *gpu)
{
    static const struct error absent = {ERROR_UNSUPPORTED, "it was not loaded for this GPU"};
    const struct replica *replica = replica_on(model, gpu);
    if (!replica)
        return (struct placement){.refusal = &absent};
    const struct gpu_target *target = &replica->target;
    return (struct placement){
        .refusal = replica->verdict == VERDICT_REFUSED ? &replica->refusal : NULL,
        .precision = target->precision,
        .n_partitions = target->n_partitions,
        .n_gpu_nodes = target->n_gpu_nodes,
        .n_cpu_nodes = target->n_cpu_nodes,
        .device_bytes = target->device_bytes,
    };
}

void model_print_placement(const struct model *model, const struct gpu *gpu, struct buffer *out)
{
    const struct replica *replica = replica_on(model, gpu);
    if (replica && replica->model)
        model_print_graph(replica->model, out);
}

/* 1, 2, 4, 8, 12, 16, 24, 32, 48, ...: few graphs, and from 8 on at most a third wasted. */
static int64_t bucket_of(int64_t rows)
{
    int64_t bucket = 1;
    while (bucket < rows)
        bucket *= 2;
    return bucket > 8 && rows <= bucket / 4 * 3 ? bucket / 4 * 3 : bucket;
}

/* Rows of zeros are harmless only where both graphs prove that rows are independent. */
static bool may_pad(const struct replica *replica, const struct binding *binding)
{
    enum { MOST_PADDED_ROWS = 1024 };
    const struct model *model = binding->model;
    size_t rows = binding->info.rows;
    if (!replica->target.gpu->uses_graphs || !model->info.has_plain_rows ||
        !replica->model->info.has_plain_rows || !binding->info.mergeable || !rows ||
        rows > MOST_PADDED_ROWS || bucket_of((int64_t)rows) == (int64_t)rows)
        return false;
    for (size_t i = 0; i < model->info.n_inputs; i++)
        if (binding->plan.inputs[i].shape.dims[0] != (int64_t)rows ||
            program_input_decides_shape(replica->model->program, i))
            return false;
    return true;
}

static bool run_padded(struct replica *replica, const struct binding *binding,
                       struct gpu_slot *slot, const struct run *run, struct error *err)
{
    size_t count = binding->model->info.n_inputs;
    struct tensor *padded = slot_tensors(slot, count, err);
    if (!padded)
        return false;
    for (size_t i = 0; i < count; i++) {
        padded[i] = (struct tensor){run->inputs[i].dtype, run->inputs[i].shape, NULL};
        padded[i].shape.dims[0] = bucket_of(padded[i].shape.dims[0]);
    }
    OWNED(binding) *twin = model_bind_for(replica->model, padded, &slot->worker, err);
    return twin && gpu_plan_run(twin->on_gpu, slot, run, binding->info.outputs, err);
}

static bool run_replica(struct replica *replica, const struct binding *binding,
                        struct gpu_slot *slot, const struct run *run, struct error *err)
{
    if (may_pad(replica, binding)) {
        if (run_padded(replica, binding, slot, run, err))
            return true;
        /* The padding may be what was too large, or out of range. */
        if (err->code == ERROR_CANCELLED || slot->gpu->is_failing)
            return false;
    }
    OWNED(binding) *twin = model_bind_for(replica->model, run->inputs, &slot->worker, err);
    if (!twin)
        return false;
    if (!binding->info.outputs != !twin->info.outputs)
        return error_set(err, ERROR_INTERNAL, "only one of its two graphs runs in stages");
    return binding_run(twin, &slot->worker, run, err);
}

/* Leaves the verdict pending if this request proves nothing. */
static bool reach_verdict(struct replica *replica, const struct binding *binding,
                          struct gpu_slot *slot, const struct run *run, struct error *err)
{
    bool is_proof;
    if (replica_compare(replica, binding, run->inputs, run->stop, slot, &is_proof, err)) {
        enum verdict pending = VERDICT_PENDING;
        if (is_proof)
            atomic_compare_exchange_strong(&replica->verdict, &pending, VERDICT_AGREES);
        return true;
    }
    if (err->code != ERROR_INTERNAL)
        return false;
    gpu_log(slot->gpu, "a model will run on the CPU from now on: %s", err->message);
    replica_refuse(replica, err);
    return true;
}

static bool run_locked(struct replica *replica, const struct binding *binding,
                       struct gpu_slot *slot, const struct run *run, bool *used_gpu,
                       struct error *err)
{
    enum { MOST_COMPLAINTS = 8 };
    if (!gpu_enter(slot->gpu, err) || (replica && replica->verdict == VERDICT_PENDING &&
                                       !reach_verdict(replica, binding, slot, run, err)))
        return false;
    if (replica && replica->verdict == VERDICT_AGREES) {
        slot->has_launched = false;
        if (run_replica(replica, binding, slot, run, err)) {
            *used_gpu = slot->has_launched;
            return true;
        }
        /* The CPU has the last word on a request: it serves it, or says what is wrong with it. */
        if (err->code != ERROR_INVALID && err->code != ERROR_UNSUPPORTED &&
            err->code != ERROR_INTERNAL)
            return false;
        if (err->code != ERROR_INVALID && replica->complaints++ < MOST_COMPLAINTS)
            gpu_log(slot->gpu, "a run goes to the CPU instead: %s", err->message);
    }
    return gpu_is_healthy(slot->gpu, 0, err) && binding_run(binding, &slot->worker, run, err);
}

/* Memory that will not stretch to several runs at once may do for one. */
static bool run_alone(struct replica *replica, const struct binding *binding, struct gpu_slot *slot,
                      const struct run *run, bool *used_gpu, struct error *err)
{
    struct gpu *gpu = slot->gpu;
    for (size_t i = 0; i < GPU_SLOTS; i++)
        pthread_mutex_lock(&gpu->slots[i].lock);
    for (size_t i = 0; i < GPU_SLOTS && !gpu->is_failing; i++)
        slot_release(&gpu->slots[i]);
    bool done = run_locked(replica, binding, slot, run, used_gpu, err);
    for (size_t i = 0; i < GPU_SLOTS; i++)
        pthread_mutex_unlock(&gpu->slots[i].lock);
    return done;
}

bool binding_run_on_gpu(const struct binding *binding, struct gpu_slot *slot, const struct run *run,
                        bool *used_gpu, struct error *err)
{
    struct replica *replica = replica_on(binding->model, slot->gpu);
    *used_gpu = false;
    pthread_mutex_lock(&slot->lock);
    bool done = run_locked(replica, binding, slot, run, used_gpu, err);
    pthread_mutex_unlock(&slot->lock);
    if (done || err->code != ERROR_UNAVAILABLE || slot->gpu->is_failing)
        return done;
    return run_alone(replica, binding, slot, run, used_gpu, err);
}

struct timer {
    struct step_watcher watcher;
    const struct kernels *kernels;
    void (*note)(void *context, const struct step_info *step, uint64_t ns);
    void *context;
    uint64_t start_ns;
};

static bool time_step(struct step_watcher *watcher, const struct gpu_step *step,
                      const struct tensor *operands UNUSED, bool has_run, struct error *err UNUSED)
{
    struct timer *timer = CONTAINER_OF(watcher, struct timer, watcher);
    uint64_t now_ns = clock_now_ns();
    if (has_run) {
        struct step_info info =
            step_describe(step->instruction->node, step->operands, timer->kernels);
        timer->note(timer->context, &info, now_ns - timer->start_ns);
    }
    timer->start_ns = now_ns;
    return true;
}

bool binding_time_on_gpu(const struct binding *binding, struct gpu_slot *slot,
                         const struct run *run,
                         void (*note)(void *context, const struct step_info *step, uint64_t ns),
                         void *context, struct error *err)
{
    struct replica *replica = replica_on(binding->model, slot->gpu);
    struct timer timer = {{time_step}, binding->model->kernels, note, context, 0};
    bool used_gpu;
    if (replica && replica->verdict == VERDICT_PENDING &&
        !binding_run_on_gpu(binding, slot, run, &used_gpu, err))
        return false;
    pthread_mutex_lock(&slot->lock);
    slot->watcher = &timer.watcher;
    bool done = run_locked(replica, binding, slot, run, &used_gpu, err);
    slot->watcher = NULL;
    pthread_mutex_unlock(&slot->lock);
    return done;
}
