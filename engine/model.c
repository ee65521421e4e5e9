#include "engine/model.h"

#include <string.h>

#include "base/blob.h"
#include "base/clock.h"
#include "base/mem.h"
#include "engine/compiled.h"
#include "engine/device/clone.h"
#include "engine/import/import.h"
#include "engine/ir/print.h"
#include "engine/passes/passes.h"
#include "engine/replica.h"
#include "engine/routine.h"
#include "kernels/kernels.h"

static const size_t default_max_tensor_bytes = (size_t)2 << 30;

static const struct port *describe_ports(struct graph *graph, const struct graph_port *from,
                                         const struct meaning *meanings, size_t count)
{
    struct port *ports = graph_alloc(graph, count, sizeof *ports);
    for (size_t i = 0; ports && i < count; i++) {
        const struct type *type = &from[i].value->type;
        ports[i] =
            (struct port){from[i].name, type->dtype, type_shape(type), from[i].alias, meanings[i]};
    }
    return ports;
}

/* Runs the passes and the proofs, and fills in the model's info. On failure, see graph->error. */
static bool analyse(struct model *model, struct graph *graph, enum model_part part,
                    struct compilation *compilation, bool *is_staged)
{
    const struct meaning *meanings = meaning_find(graph);
    if (!meanings ||
        (part != PART_STAGE &&
         !passes_run(graph, model->kernels, &compilation->allowance, compilation->skipped_passes)))
        return false;
    *is_staged = part != PART_STAGE && routine_is_needed(graph);
    if (*is_staged) {
        strcpy(model->rows.obstacle, "it has control flow, or sizes that depend on its results");
    } else if (part == PART_WHOLE) {
        if (!rows_prove(graph, &model->rows) ||
            (!compilation->target && !tokens_prove(graph, model->kernels, &model->tokens)))
            return false;
    }

    model->info = (struct model_info){
        .format = graph->format,
        .n_inputs = graph->n_inputs,
        .n_outputs = graph->n_outputs,
        .inputs = describe_ports(graph, graph->inputs, meanings, graph->n_inputs),
        .outputs =
            describe_ports(graph, graph->outputs, meanings + graph->n_inputs, graph->n_outputs),
        .unmerged_reason = model->rows.is_proved ? NULL : model->rows.obstacle,
        .has_plain_rows = model->rows.is_proved && !model->rows.is_ragged,
        .rebatched = model->rows.rebatched,
    };
    return !graph_failed(graph);
}

/* Takes the graph. */
static bool make_program(struct model *model, struct graph *graph, enum model_part part,
                         struct compilation *compilation, struct error *err)
{
    struct gpu_target *target = compilation->target;
    model->program = program_new(graph, model->kernels, model->max_tensor_bytes, err);
    return model->program &&
           (!target ||
            gpu_program_new(model->program, target, part == PART_WHOLE, &model->on_gpu, err)) &&
           program_pack(model->program, &compilation->allowance, err);
}

struct model *model_compile_part(struct graph *graph, enum model_part part,
                                 struct compilation *compilation, struct error *err)
{
    OWNED(graph) *owned = graph;
    OWNED(model) *model = mem_new(1, sizeof *model);
    if (!model) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&model->cache_lock, NULL);
    if (part == PART_WHOLE)
        compilation->cached_bytes = &model->total_cached_bytes;
    model->cached_bytes = compilation->cached_bytes;
    model->kernels = compilation->kernels;
    model->max_tensor_bytes = compilation->max_tensor_bytes;

    bool is_staged;
    if (!analyse(model, graph, part, compilation, &is_staged)) {
        *err = graph->error;
        return NULL;
    }
    if (is_staged) {
        model->routine = routine_new(MOVE(owned), compilation, err);
        if (!model->routine)
            return NULL;
        model->info.weight_bytes = model->routine->weight_bytes;
    } else {
        if (!make_program(model, MOVE(owned), part, compilation, err))
            return NULL;
        model->info.weight_bytes = model->program->weight_bytes;
    }
    return MOVE(model);
}

struct model *model_compile(struct graph *graph, const struct model_options *options,
                            struct error *err)
{
    struct compilation compilation = {
        .kernels = kernels_get(options->kernels),
        .max_tensor_bytes =
            options->max_tensor_bytes ? options->max_tensor_bytes : default_max_tensor_bytes,
        .skipped_passes = options->skipped_passes,
        .allowance = allowance_for(graph),
    };
    if (!options->n_gpus || graph_failed(graph))
        return model_compile_part(graph, PART_WHOLE, &compilation, err);

    const struct compilation fresh = compilation;
    OWNED(graph) *source = graph_clone(graph, err);
    if (!source) {
        graph_free(graph);
        return NULL;
    }
    OWNED(model) *model = model_compile_part(graph, PART_WHOLE, &compilation, err);
    return model && replicas_new(model, MOVE(source), options, &fresh, err) ? MOVE(model) : NULL;
}

/* The file's bytes are gone by the time that this returns, and the weights get packed. */
static struct graph *import_file(const char *path, const struct model_options *options,
                                 struct error *err)
{
    struct import_origin origin = {path, options->root, options->before_read, options->context};
    OWNED(blob) *file = blob_read(path, err);
    return file ? import_model(file->bytes, file->size, &origin, err) : NULL;
}

struct model *model_load(const char *path, const struct model_options *options, struct error *err)
{
    struct graph *graph = import_file(path, options, err);
    return graph ? model_compile(graph, options, err) : NULL;
}

struct model *model_load_bytes(const void *bytes, size_t size, const struct model_options *options,
                               struct error *err)
{
    struct graph *graph = import_model(bytes, size, NULL, err);
    return graph ? model_compile(graph, options, err) : NULL;
}

void model_free(struct model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < CACHED_BINDINGS; i++)
        binding_free(model->cache[i]);
    replicas_free(model);
    gpu_program_free(model->on_gpu);
    program_free(model->program);
    routine_free(model->routine);
    pthread_mutex_destroy(&model->cache_lock);
    mem_free(model);
}

const struct model_info *model_info(const struct model *model)
{
    return &model->info;
}

void model_print_graph(const struct model *model, struct buffer *out)
{
    if (model->routine)
        routine_print(model->routine, out);
    else if (model->on_gpu)
        gpu_program_print(model->on_gpu, out);
    else
        graph_print(model->program->graph, out);
}

double model_peak_operations_per_s(const struct model *model)
{
    enum { TRIALS = 40, ROUNDS = 100000 };
    const struct kernels *kernels = model->kernels;
    double best = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        uint64_t start_ns = clock_now_ns();
        double operations = kernels->gemm.spin_f32(ROUNDS);
        double rate = operations * (double)NS_PER_S / (double)(clock_now_ns() - start_ns);
        best = MAX(best, rate);
    }
    return best;
}
