/* engine/replica_check.c: decides whether a replica gives the CPU's results. */
#include <math.h>
#include <string.h>

#include "base/half.h"
#include "engine/device/audit.h"
#include "engine/replica.h"

/* Past this, a result is useless even if every kernel is right. */
static const double gross_difference = 0.1;

/* A set of tensors that owns their elements. */
struct tensors {
    struct tensor *at;
    struct region region;
};

static void tensors_clear(struct tensors *tensors)
{
    region_clear(&tensors->region);
}

static bool keep(void *context, size_t output, const struct tensor *result, struct error *err)
{
    struct tensors *results = context;
    results->at[output] = *result;
    results->at[output].data = region_copy(&results->region, result->data, tensor_bytes(result), 1);
    return results->at[output].data || error_no_memory(err);
}

struct trial {
    const struct model_info *info;
    const struct tensor *inputs;
    const atomic_bool *stop;
    struct gpu_slot *slot;
    enum precision precision;
    struct tensors want;
};

static void trial_clear(struct trial *trial)
{
    tensors_clear(&trial->want);
}

static bool run_into(const struct trial *trial, const struct binding *binding,
                     struct tensors *results, struct error *err)
{
    size_t count = trial->info->n_outputs;
    const struct tensor *known = binding_info(binding)->outputs;
    void **outputs = region_new(&results->region, count, sizeof *outputs);
    results->at = region_new(&results->region, count, sizeof *results->at);
    if (!outputs || !results->at)
        return error_no_memory(err);
    for (size_t i = 0; known && i < count; i++) {
        results->at[i] = known[i];
        results->at[i].data = outputs[i] = region_new(&results->region, tensor_bytes(&known[i]), 1);
        if (!outputs[i])
            return error_no_memory(err);
    }
    struct run run = {trial->inputs, outputs, trial->stop, .deliver = keep, .context = results};
    return binding_run(binding, &trial->slot->worker, &run, err);
}

/* With `forgives_integers`, only floats count. */
static bool agrees(const struct trial *trial, const struct tensors *got, double bound,
                   bool forgives_integers, struct error *err)
{
    for (size_t i = 0; i < trial->info->n_outputs; i++) {
        const struct tensor *want = &trial->want.at[i];
        const char *name = trial->info->outputs[i].name;
        double difference = tensor_difference(&got->at[i], want, trial->precision);
        if (difference <= bound || (forgives_integers && !dtype_is_float(want->dtype)))
            continue;
        if (isinf(difference))
            return error_set(err, ERROR_INTERNAL, "output %s has %s", name,
                             dtype_is_float(want->dtype) ? "another shape, an infinity or a NaN"
                                                         : "other integers");
        return error_set(err, ERROR_INTERNAL, "output %s differs by %.2g, and the bound is %g",
                         name, difference, bound);
    }
    return true;
}

static bool has_float_steps(const struct replica *replica)
{
    for (const struct gpu_program *placed = replica->target.newest; placed; placed = placed->older)
        for (size_t at = 0; at < placed->program->n_instructions; at++) {
            const struct node *node = placed->program->instructions[at].node;
            if (placed->sites[at].kind == SITE_GPU && node->op != &op_dequantize &&
                !(node->op->traits & OP_MOVES_ELEMENTS) &&
                dtype_is_float(node->outputs[0]->type.dtype))
                return true;
        }
    return false;
}

/* A model may magnify rounding, as a sharp softmax or a rounding to integers does. That explains a
 * mismatch only if each kernel is right by itself, and the audited run ends as the first did. The
 * audit sees nothing of what befalls a value between steps, so fp32 gets no such pardon. */
static bool is_rounding(const struct trial *trial, const struct replica *replica,
                        const struct binding *binding, const struct tensors *got, struct error *err)
{
    struct error mismatch = *err;
    SCOPED(audit) audit = {0};
    SCOPED(tensors) again = {0};
    audit_init(&audit, trial->slot, replica->model->kernels, trial->precision);
    trial->slot->watcher = &audit.watcher;
    bool passed = run_into(trial, binding, &again, err);
    trial->slot->watcher = NULL;
    if (!passed) {
        if (err->code == ERROR_INTERNAL)
            error_prefix(err, "%s", mismatch.message);
        return false;
    }
    *err = mismatch;
    for (size_t i = 0; i < trial->info->n_outputs; i++)
        if (tensor_difference(&got->at[i], &again.at[i], trial->precision) >
            precision_bound(trial->precision) / 10)
            return false;
    if (!has_float_steps(replica) || !agrees(trial, got, gross_difference, true, err))
        return false;
    if (trial->precision == PRECISION_FP32)
        return error_set(err, ERROR_INTERNAL,
                         "%s; each kernel is right, and tf32 would put that down to rounding",
                         mismatch.message);
    gpu_log(trial->slot->gpu, "%s, but each kernel is right: the model magnifies %s's rounding",
            mismatch.message, precision_name(trial->precision));
    return true;
}

static bool compare_runs(const struct trial *trial, const struct replica *replica,
                         const struct binding *binding, struct error *err)
{
    SCOPED(tensors) launched = {0};
    SCOPED(tensors) replayed = {0};
    double bound = precision_bound(trial->precision);
    if (!run_into(trial, binding, &launched, err) ||
        (!agrees(trial, &launched, bound, false, err) &&
         !is_rounding(trial, replica, binding, &launched, err)))
        return false;
    if (!trial->slot->gpu->uses_graphs || !trial->slot->has_launched)
        return true;

    struct trial repeat = *trial; /* it borrows the tensors */
    repeat.want.at = launched.at;
    /* A graph that left out some of its work would find the right results still lying there. */
    if (!slot_wipe(trial->slot, err) || !run_into(trial, binding, &replayed, err))
        return false;
    if (agrees(&repeat, &replayed, bound, false, err))
        return true;
    error_prefix(err, "when run as a graph");
    return false;
}

/* NaN spreads through a wrong kernel as it does through a right one. */
static bool expects_only_nan(const struct trial *trial)
{
    bool has_elements = false;
    for (size_t i = 0; i < trial->info->n_outputs; i++) {
        if (tensor_has_number(&trial->want.at[i]))
            return false;
        has_elements |= shape_count(&trial->want.at[i].shape) > 0;
    }
    return has_elements;
}

bool replica_compare(struct replica *replica, const struct binding *binding,
                     const struct tensor *inputs, const atomic_bool *stop, struct gpu_slot *slot,
                     bool *is_proof, struct error *err)
{
    SCOPED(trial)
    trial = {&binding->model->info, inputs, stop, slot, .precision = replica->target.precision};
    *is_proof = false;
    if (!run_into(&trial, binding, &trial.want, err))
        return err->code == ERROR_INVALID || err->code == ERROR_UNSUPPORTED;
    if (expects_only_nan(&trial))
        return true;

    slot->has_launched = false;
    OWNED(binding) *twin = model_bind_for(replica->model, inputs, &slot->worker, err);
    if (twin && compare_runs(&trial, replica, twin, err)) {
        *is_proof = slot->has_launched;
        return true;
    }
    if (err->code == ERROR_INVALID) /* the CPU found nothing wrong with them */
        err->code = ERROR_INTERNAL;
    if (err->code == ERROR_INTERNAL)
        error_prefix(err, "it fails the comparison with the CPU, in %s",
                     precision_name(trial.precision));
    return err->code == ERROR_UNSUPPORTED;
}

/* Floats lie in [0, 1) and bytes take any value. Other integers are mostly indices or masks: they
 * are 1, with some zeros, so that a mask hides something. */
static void make_up_elements(const struct tensor *tensor, uint64_t *state)
{
    size_t size = dtype_size(tensor->dtype);
    for (size_t i = 0; i < shape_count(&tensor->shape); i++) {
        *state = *state * 6364136223846793005U + 1442695040888963407U;
        double real = (double)(*state >> 40) * 0x1p-24;
        float single = (float)real;
        uint64_t bits = dtype_is_byte_integer(tensor->dtype) ? *state >> 56 : i % 5 != 4;
        if (tensor->dtype == DTYPE_F16 || tensor->dtype == DTYPE_BF16)
            bits = tensor->dtype == DTYPE_F16 ? half_from_double(real) : bfloat_from_double(real);
        else if (dtype_is_float(tensor->dtype))
            memcpy(&bits, size == sizeof real ? (void *)&real : (void *)&single, size);
        memcpy((char *)tensor->data + i * size, &bits, size);
    }
}

/* Leaves `inputs->at` NULL if there can be none, or they would be very large. */
static bool make_up_inputs(const struct model *model, int64_t length, struct tensors *inputs,
                           struct error *err)
{
    enum { MOST_BYTES = 256 << 20 };
    struct tensor *at = region_new(&inputs->region, model->info.n_inputs, sizeof *at);
    if (!at)
        return error_no_memory(err);
    uint64_t state = 1;
    for (size_t i = 0; i < model->info.n_inputs; i++) {
        at[i] = (struct tensor){model->info.inputs[i].dtype, model->info.inputs[i].shape, NULL};
        for (int axis = 0; axis < at[i].shape.rank; axis++)
            if (at[i].shape.dims[axis] < 0)
                at[i].shape.dims[axis] = axis ? length : 1;
        if (!shape_is_valid(&at[i].shape) || tensor_bytes(&at[i]) > MOST_BYTES ||
            program_input_decides_shape(model->program, i))
            return true;
        at[i].data = region_new(&inputs->region, tensor_bytes(&at[i]), 1);
        if (!at[i].data)
            return error_no_memory(err);
        make_up_elements(&at[i], &state);
    }
    inputs->at = at;
    return true;
}

/* A slot that is busy, or short of memory, is left to warm itself on first use. */
static void warm_slots(struct replica *replica, const struct tensor *inputs,
                       struct gpu_slot *loader)
{
    struct error ignored;
    OWNED(binding) *binding = model_bind_for(replica->model, inputs, &loader->worker, &ignored);
    slot_release(loader);
    for (size_t i = 0; binding && binding->on_gpu && i < GPU_SLOTS; i++) {
        struct gpu_slot *slot = gpu_slot(loader->gpu, i);
        if (pthread_mutex_trylock(&slot->lock) != 0)
            continue;
        gpu_plan_warm(binding->on_gpu, slot, &ignored);
        pthread_mutex_unlock(&slot->lock);
    }
}

bool replica_try(struct replica *replica, struct model *model, struct gpu_slot *slot,
                 bool *is_proof, struct error *err)
{
    /* For sizes that vary: a short text, a small image, the usual image, and colour planes. */
    static const int64_t lengths[] = {16, 64, 224, 3};
    *is_proof = false;
    /* Made-up values could keep a loop going for ever. */
    for (size_t i = 0; !model->routine && !*is_proof && i < COUNT_OF(lengths); i++) {
        SCOPED(tensors) inputs = {0};
        if (!make_up_inputs(model, lengths[i], &inputs, err))
            return false;
        OWNED(binding) *binding = inputs.at ? model_bind(model, inputs.at, err) : NULL;
        if (!binding && inputs.at && err->code == ERROR_NO_MEMORY)
            return false;
        if (binding && !replica_compare(replica, binding, inputs.at, NULL, slot, is_proof, err))
            return false;
        if (*is_proof)
            warm_slots(replica, inputs.at, slot);
    }
    return true;
}
