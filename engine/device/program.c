#include "engine/device/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/half.h"
#include "engine/ir/print.h"

enum { STAGING_BYTES = 4 << 20 };

static void narrow(uint16_t *to, const float *from, size_t count)
{
    for (size_t i = 0; i < count; i++) { /* saturating, as the GPU's own conversion does */
        float x = from[i];
        to[i] = half_from_double(isfinite(x) ? MAX(MIN(x, GREATEST_HALF), -GREATEST_HALF) : x);
    }
}

/* With `narrows`, the source is floats, and `size_bytes` is that of their halves. */
static const void *make_resident(struct gpu_program *placed, const void *source, size_t size_bytes,
                                 bool narrows, struct error *err)
{
    struct gpu_slot *slot = gpu_loading_slot(placed->gpu);
    char *memory = slot_alloc(slot, size_bytes, err);
    if (!memory)
        return NULL;
    placed->blocks[placed->n_blocks++] = (struct device_block){memory, size_bytes};

    for (size_t done = 0, part; done < size_bytes; done += part) {
        part = MIN(size_bytes - done, STAGING_BYTES);
        if (!slot_reserve(slot, 0, part, err))
            return NULL;
        if (narrows)
            narrow((uint16_t *)slot->pinned, (const float *)source + done / 2, part / 2);
        else
            memcpy(slot->pinned, (const char *)source + done, part);
        slot_begin(slot);
        bool queued =
            placed->gpu->module->upload(slot->queue, memory + done, slot->pinned, part, err);
        if (!slot_finish(slot, queued, err))
            return NULL;
    }
    return memory;
}

static bool pack(struct gpu_program *placed, struct site *site, const struct node *node,
                 struct error *err)
{
    if (!site->op || !site->op->prepare)
        return true;
    struct cuda_node asked = {node, placed->gpu->device, site_precision(site, placed->precision),
                              site->floats};
    struct cuda_prepared prepared = {0};
    bool done = site->op->prepare(&asked, &prepared, err);
    site->host = prepared.host;
    site->packed_inputs = prepared.packed_inputs;
    if (done && prepared.weights) {
        site->weights = make_resident(placed, prepared.weights, prepared.weight_bytes, false, err);
        done = site->weights != NULL;
    }
    free(prepared.weights);
    return done;
}

static bool upload_constants(struct gpu_program *placed, const struct site *site,
                             const struct node *node, struct error *err)
{
    unsigned not_needed = site->packed_inputs | site_host_inputs(site, node);
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct value *input = node->inputs[i];
        if (!input || !input->is_constant || op_input_in(not_needed, i))
            continue;
        struct tensor tensor = value_tensor(input);
        bool narrows = tensor.dtype == DTYPE_F32 && site->floats == DTYPE_F16;
        const void **resident = &placed->residents[input->id][narrows];
        if (!*resident)
            *resident =
                make_resident(placed, tensor.data, tensor_bytes(&tensor) >> narrows, narrows, err);
        if (!*resident)
            return false;
    }
    return true;
}

static bool upload_weights(struct gpu_program *placed, struct error *err)
{
    const struct program *program = placed->program;
    placed->residents = graph_alloc(program->graph, program->n_values, sizeof *placed->residents);
    placed->blocks = graph_alloc(program->graph, program->n_instructions + 2 * program->n_values,
                                 sizeof *placed->blocks);
    if (!placed->residents || !placed->blocks)
        return error_no_memory(err);
    for (size_t at = 0; at < program->n_instructions; at++) {
        const struct node *node = program->instructions[at].node;
        struct site *site = &placed->sites[at];
        if (site->kind == SITE_GPU &&
            (!pack(placed, site, node, err) || !upload_constants(placed, site, node, err))) {
            node_prefix_error(node, err);
            return false;
        }
    }
    return true;
}

/* Returns the number of partitions. Work on a few sizes is no node of either device. */
static size_t count_nodes(const struct site *sites, const struct program *program,
                          struct gpu_target *target)
{
    size_t n_partitions = 0;
    for (size_t at = 0; at < program->n_instructions; at++) {
        const struct node *node = program->instructions[at].node;
        if (sites[at].kind == SITE_GPU)
            n_partitions = MAX(n_partitions, sites[at].phase / 2 + 1);
        target->n_gpu_nodes += sites[at].kind == SITE_GPU;
        target->n_cpu_nodes += sites[at].kind == SITE_CPU && sites[at].is_work;
        if (sites[at].is_work && !sites[at].is_supported && !target->obstacle[0])
            snprintf(target->obstacle, sizeof target->obstacle, "node %s (%s)", node->name,
                     node->op->name);
    }
    target->n_partitions += n_partitions;
    return n_partitions;
}

bool gpu_program_new(struct program *program, struct gpu_target *target, bool is_whole_model,
                     struct gpu_program **out, struct error *err)
{
    AUTO_FREE struct site *sites = mem_new(program->n_instructions, sizeof *sites);
    if (!sites)
        return error_no_memory(err);
    if (!sites_choose(sites, program, target->gpu, target->precision, is_whole_model, err))
        return false;
    if (!count_nodes(sites, program, target))
        return true;
    if (target->precision == PRECISION_FP16 &&
        !sites_choose_halves(sites, program, target->gpu, err))
        return false;

    struct site *connected = sites_connect(sites, program, err);
    if (!connected)
        return false;
    struct gpu_program *placed = *out = mem_new(1, sizeof *placed);
    if (!placed)
        return error_no_memory(err);
    *placed = (struct gpu_program){program, target->gpu, target->precision, connected,
                                   .older = target->newest};
    if (!upload_weights(placed, err))
        return false;
    for (size_t i = 0; i < placed->n_blocks; i++)
        target->device_bytes += target->gpu->module->footprint(placed->blocks[i].size_bytes);
    target->newest = placed;
    return true;
}

void gpu_program_free(struct gpu_program *placed)
{
    if (!placed)
        return;
    struct gpu *gpu = placed->gpu;
    struct error ignored;
    if (gpu_enter(gpu, &ignored))
        for (size_t i = 0; i < placed->n_blocks; i++)
            gpu->module->free(gpu->device, placed->blocks[i].memory, placed->blocks[i].size_bytes);
    for (size_t at = 0; at < placed->program->n_instructions; at++)
        free(placed->sites[at].host);
    mem_free(placed);
}

size_t gpu_program_drop_originals(struct gpu_program *placed)
{
    enum { KEPT_BYTES = 256 }; /* binding looks at short lists, such as a Gather's one index */
    const struct program *program = placed->program;
    size_t dropped_bytes = 0;
    AUTO_FREE size_t *gpu_uses = mem_new(program->n_values, sizeof *gpu_uses);
    for (size_t at = 0; gpu_uses && at < program->n_instructions; at++) {
        const struct node *node = program->instructions[at].node;
        const struct site *site = &placed->sites[at];
        for (size_t i = 0; site->kind == SITE_GPU && i < node->n_inputs; i++) {
            struct value *input = node->inputs[i];
            if (!input || !input->is_constant || op_input_in(site_host_inputs(site, node), i) ||
                ++gpu_uses[input->id] < input->n_uses)
                continue;
            struct tensor tensor = value_tensor(input);
            if (tensor_bytes(&tensor) <= KEPT_BYTES)
                continue;
            dropped_bytes += tensor_bytes(&tensor);
            value_release_data(input);
        }
    }
    return dropped_bytes;
}

void gpu_program_print(const struct gpu_program *placed, struct buffer *out)
{
    const struct program *program = placed->program;
    for (size_t at = 0; at < program->n_instructions; at++) {
        const struct site *site = &placed->sites[at];
        char place[32] = "cpu";
        if (site->kind != SITE_CPU)
            snprintf(place, sizeof place, "gpu %zu%s", site->phase / 2 + 1,
                     site->floats == DTYPE_F16 ? " f16" : "");
        buffer_printf(out, "%-10s ", place);
        node_print(program->instructions[at].node, out);
    }
}
