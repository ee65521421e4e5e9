/* engine/binding.c: checks a request's inputs, and keeps a model's recent plans. */
#include <string.h>

#include "base/mem.h"
#include "engine/compiled.h"
#include "engine/cpu/run.h"
#include "engine/device/plan.h"
#include "engine/ir/evaluate.h"
#include "engine/routine.h"
#include "engine/trim.h"

/* A binding that holds more values than this is not cached. */
enum { MAX_CACHED_VALUE_BYTES = 256 << 10 };
/* For a model with all of its parts, as a small file can make very many steps, or parts. */
enum { MAX_CACHE_BYTES = 128 << 20 };

static bool fits_port(const struct shape *shape, const struct shape *declared)
{
    if (declared->rank == RANK_UNKNOWN)
        return true;
    for (int axis = 0; axis < MIN(shape->rank, declared->rank); axis++)
        if (declared->dims[axis] != -1 && declared->dims[axis] != shape->dims[axis])
            return false;
    return shape->rank == declared->rank;
}

static bool check_input(const struct model *model, const struct port *port,
                        const struct tensor *input, struct error *err)
{
    size_t limit = model->max_tensor_bytes;
    if (input->dtype != port->dtype)
        return error_set(err, ERROR_INVALID, "input %s: the datatype is %s, but the model takes %s",
                         port->name, dtype_wire_name(input->dtype), dtype_wire_name(port->dtype));
    if (!shape_is_valid(&input->shape))
        return error_set(err, ERROR_INVALID, "input %s: the shape is negative or overflows",
                         port->name);
    if (!fits_port(&input->shape, &port->shape))
        return error_set(err, ERROR_INVALID, "input %s: the shape is %s, but the model takes %s",
                         port->name, shape_text(&input->shape).text, shape_text(&port->shape).text);
    if (tensor_bytes(input) > limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "input %s: it takes %zu bytes, but --max-tensor-size is %zu", port->name,
                         tensor_bytes(input), limit);
    return true;
}

static bool has_key(const struct binding *binding, const struct tensor *inputs)
{
    for (size_t i = 0; i < binding->model->info.n_inputs; i++) {
        const struct tensor *key = &binding->plan.inputs[i];
        if (!shape_equal(&key->shape, &inputs[i].shape) ||
            (key->data && tensor_bytes(key) &&
             memcmp(key->data, inputs[i].data, tensor_bytes(key)) != 0))
            return false;
    }
    return true;
}

static void describe(struct binding *binding)
{
    static _Atomic uint64_t count;
    const struct rows_proof *proof = &binding->model->rows;
    const struct tensor *key = binding->plan.inputs;
    binding->may_trim = trim_is_possible(binding);
    binding->info = (struct binding_info){
        .outputs = binding->plan.outputs,
        .arena_bytes = binding->plan.arena_bytes,
        .n_steps = binding->plan.n_steps,
        .rows = proof->has_rows ? (size_t)key[proof->counting_input].shape.dims[0] : 1,
        .serial = ++count,
        .mergeable = proof->is_proved,
        .cost_varies = binding->model->routine != NULL || binding->may_trim,
    };
    for (size_t i = 0; i < binding->plan.n_steps; i++)
        if (binding->plan.steps[i].instruction->node->op->traits & OP_COST_VARIES)
            binding->info.cost_varies = true;
    for (size_t i = 0; proof->is_proved && i < binding->model->info.n_inputs; i++)
        binding->info.mergeable &= key[i].shape.dims[0] == key[proof->leaders[i]].shape.dims[0];
}

/* A model that runs in stages binds each of them as it gets there. */
static bool keep_shapes(struct binding *binding, const struct tensor *inputs, struct error *err)
{
    size_t count = binding->model->info.n_inputs;
    binding->plan.inputs = region_copy(&binding->plan.region, inputs, count, sizeof *inputs);
    for (size_t i = 0; binding->plan.inputs && i < count; i++)
        binding->plan.inputs[i].data = NULL;
    return binding->plan.inputs || error_no_memory(err);
}

static bool make_plan(struct binding *binding, const struct tensor *inputs, struct worker *worker,
                      struct error *err)
{
    const struct model *model = binding->model;
    if (model->routine)
        return keep_shapes(binding, inputs, err);
    if (!model->on_gpu)
        return plan_init(&binding->plan, model->program, inputs, err);
    binding->on_gpu =
        gpu_plan_new(&binding->plan, model->on_gpu, inputs, slot_of_worker(worker), err);
    return binding->on_gpu != NULL;
}

static struct binding *binding_new(struct model *model, const struct tensor *inputs,
                                   struct worker *worker, struct error *err)
{
    OWNED(binding) *binding = mem_new(1, sizeof *binding);
    if (!binding) {
        error_no_memory(err);
        return NULL;
    }
    binding->references = 1;
    binding->model = model;
    if (!make_plan(binding, inputs, worker, err))
        return NULL;
    describe(binding);
    return MOVE(binding);
}

/* Moves or adds a binding to the front, over the entry at `from`. */
static void put_first(struct model *model, struct binding *binding, size_t from)
{
    memmove(&model->cache[1], &model->cache[0], from * sizeof(struct binding *));
    model->cache[0] = binding;
    binding->references++;
}

static size_t value_bytes(const struct plan *plan)
{
    return plan->copied_bytes + plan->constant_bytes;
}

static size_t held_bytes(const struct binding *binding)
{
    const struct plan *plan = &binding->plan;
    size_t n_operands = binding->model->info.n_inputs + binding->model->info.n_outputs;
    for (size_t i = 0; i < plan->n_steps; i++) {
        const struct node *node = plan->steps[i].instruction->node;
        n_operands += node->n_inputs + node->n_outputs;
    }
    return sizeof *binding + value_bytes(plan) + plan->n_steps * sizeof *plan->steps +
           n_operands * (sizeof(struct tensor) + sizeof(struct place));
}

/* Drops the oldest to make room. Only a whole model keeps its newest whatever the size. */
static void add_to_cache(struct model *model, struct binding *binding)
{
    struct binding *evicted[CACHED_BINDINGS + 1];
    size_t n_evicted = 0, n_sure = model->cached_bytes == &model->total_cached_bytes;
    binding->held_bytes = held_bytes(binding);
    pthread_mutex_lock(&model->cache_lock);
    struct binding *oldest = model->cache[CACHED_BINDINGS - 1];
    if (oldest) {
        *model->cached_bytes -= oldest->held_bytes;
        evicted[n_evicted++] = oldest;
    }
    put_first(model, binding, CACHED_BINDINGS - 1);
    *model->cached_bytes += binding->held_bytes;
    for (size_t i = CACHED_BINDINGS; i-- > n_sure && *model->cached_bytes > MAX_CACHE_BYTES;) {
        if (model->cache[i]) {
            *model->cached_bytes -= model->cache[i]->held_bytes;
            evicted[n_evicted++] = MOVE(model->cache[i]);
        }
    }
    pthread_mutex_unlock(&model->cache_lock);
    while (n_evicted)
        binding_free(evicted[--n_evicted]);
}

struct binding *model_find_binding(struct model *model, const struct tensor *inputs)
{
    struct binding *found = NULL;
    pthread_mutex_lock(&model->cache_lock);
    for (size_t i = 0; !found && i < CACHED_BINDINGS && model->cache[i]; i++) {
        if (has_key(model->cache[i], inputs)) {
            found = model->cache[i];
            put_first(model, found, i);
        }
    }
    pthread_mutex_unlock(&model->cache_lock);
    return found;
}

struct binding *model_bind(struct model *model, const struct tensor *inputs, struct error *err)
{
    return model_bind_for(model, inputs, NULL, err);
}

struct binding *model_bind_for(struct model *model, const struct tensor *inputs,
                               struct worker *worker, struct error *err)
{
    for (size_t i = 0; i < model->info.n_inputs; i++)
        if (!check_input(model, &model->info.inputs[i], &inputs[i], err))
            return NULL;
    struct binding *binding = model_find_binding(model, inputs);
    if (binding)
        return binding;

    /* Two threads may bind the same shapes at once; the spare copy ages out of the cache. */
    binding = binding_new(model, inputs, worker, err);
    if (binding && value_bytes(&binding->plan) <= MAX_CACHED_VALUE_BYTES)
        add_to_cache(model, binding);
    return binding;
}

void binding_free(struct binding *binding)
{
    if (!binding || --binding->references)
        return;
    plan_clear(&binding->plan);
    mem_free(binding);
}

const struct binding_info *binding_info(const struct binding *binding)
{
    return &binding->info;
}

bool binding_can_merge(const struct binding *a, const struct binding *b)
{
    if (a->model != b->model || !a->info.mergeable || !b->info.mergeable)
        return false;
    for (size_t i = 0; a != b && i < a->model->info.n_inputs; i++) {
        struct shape shape = a->plan.inputs[i].shape;
        shape.dims[0] = b->plan.inputs[i].shape.dims[0];
        if (!shape_equal(&shape, &b->plan.inputs[i].shape))
            return false;
    }
    return true;
}

bool binding_run(const struct binding *binding, struct worker *worker, const struct run *run,
                 struct error *err)
{
    worker->stop = run->stop;
    if (binding->model->routine)
        return routine_run(binding->model->routine, worker, run, err);
    if (binding->on_gpu)
        return gpu_plan_run(binding->on_gpu, slot_of_worker(worker), run, binding->info.outputs,
                            err);
    if (binding->may_trim && !run->step_ns) {
        enum trim_result result = trim_run(binding, worker, run, err);
        if (result != TRIM_DECLINED)
            return result == TRIM_RAN;
    }
    return cpu_run_plan(worker, &binding->plan, run->inputs, run->outputs, run->step_ns, err);
}

struct step_info step_describe(const struct node *node, const struct tensor *operands,
                               const struct kernels *kernels)
{
    struct step shapes = node_step(node, operands, kernels);
    struct step_info info = {
        .node_name = node->name,
        .op_name = node->op->name,
        .output = shapes.out[0],
        .operations = node->op->operations ? node->op->operations(&shapes) : 0,
    };
    for (size_t i = 0; i < node->n_inputs + node->n_outputs; i++)
        info.moved_bytes += tensor_bytes(&operands[i]);
    return info;
}

struct step_info binding_step_info(const struct binding *binding, size_t step)
{
    const struct plan_step *planned = &binding->plan.steps[step];
    return step_describe(planned->instruction->node, planned->operands, binding->model->kernels);
}
