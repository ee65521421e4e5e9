/* engine/model.h: the engine's front door. Load a model once, bind it to a request's shapes, and
 * run the binding on a worker. A loaded model is immutable, and any thread may use it. */
#pragma once
#include <stdatomic.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/tensor.h"
#include "engine/cpu/pool.h"
#include "engine/device/precision.h"
#include "engine/meaning.h"
#include "kernels/family.h"

struct gpu;
struct graph;

struct model_options {
    enum kernel_family kernels;
    size_t max_tensor_bytes; /* bounds every tensor of a run; 0 means 2 GiB */
    unsigned skipped_passes; /* a set of `enum pass`, for tests */

    /* For model_load, both optional. Links to external weights may lead anywhere beneath `root`.
     * `before_read` hears of each such file, and may refuse it. */
    const char *root;
    bool (*before_read)(void *context, const char *path, struct error *err);
    void *context;

    struct gpu *const *gpus; /* each gets a replica: see engine/gpu.h */
    size_t n_gpus;
    enum precision precision; /* of the replicas */
    bool trusts_gpus;         /* skips comparing them with the CPU, for tests and --inspect */
};

/* An input or output. A size of -1 varies with the request; the rank may be RANK_UNKNOWN. */
struct port {
    const char *name;
    enum dtype dtype;
    struct shape shape;
    const char *alias; /* or NULL; no other port of its side has it for a name or an alias */
    struct meaning meaning;
};

struct model_info {
    const char *format; /* "onnx" or "tflite" */
    size_t n_inputs, n_outputs;
    const struct port *inputs, *outputs;
    size_t weight_bytes;
    /* Why requests must run apart, or NULL if the operators prove that rows are independent. Then
     * requests merge by joining each input along axis 0, and each output splits along axis 0 into
     * the shapes that the requests' own bindings give. That holds for ragged inputs too. */
    const char *unmerged_reason;
    /* That holds and no input is ragged, so the same rows of each make a request of their own. */
    bool has_plain_rows;
    bool rebatched; /* the file fixed the batch at 1, and the ports now take any */
};

struct model;

/* The format is recognised by content. External weights are read from the file's folder. */
struct model *model_load(const char *path, const struct model_options *options, struct error *err);
struct model *model_load_bytes(const void *bytes, size_t size, const struct model_options *options,
                               struct error *err);
/* Takes the graph, even when it fails. */
struct model *model_compile(struct graph *graph, const struct model_options *options,
                            struct error *err);
/* Release its bindings first. */
void model_free(struct model *model);
DEFINE_OWNED(model);

const struct model_info *model_info(const struct model *model);
/* Appends the optimised graph as text. */
void model_print_graph(const struct model *model, struct buffer *out);

/* A model fitted to one set of input shapes: its output shapes, steps and memory plan. */
struct binding;

struct binding_info {
    /* Types and shapes, without data. NULL if the model has control flow or sizes that depend on
     * its own results: then a run delivers its outputs, allocates as it goes, and has no steps. */
    const struct tensor *outputs;
    size_t arena_bytes;
    size_t n_steps;
    size_t rows;      /* the batch size or, if ragged, the number of sequences; 1 without a batch */
    uint64_t serial;  /* no other binding of this process has had it */
    bool cost_varies; /* with the inputs' values, so one run's time says little of the next */
    bool mergeable;   /* with others that binding_can_merge accepts */
};

/* Checks a request's inputs, given in the model's order, and returns a reference to their binding.
 * Bindings are cached: a hit allocates nothing, and a miss costs about a microsecond per node. */
struct binding *model_bind(struct model *model, const struct tensor *inputs, struct error *err);
/* Likewise if it is cached; else NULL. The inputs must have the ports' types. */
struct binding *model_find_binding(struct model *model, const struct tensor *inputs);
/* Drops the reference. */
void binding_free(struct binding *binding);
DEFINE_OWNED(binding);

const struct binding_info *binding_info(const struct binding *binding);
/* Whether both are mergeable, of one model, and alike in all but the sizes of axis 0. */
bool binding_can_merge(const struct binding *a, const struct binding *b);

struct run {
    const struct tensor *inputs; /* those that were bound, or others like them; never written */
    void *const *outputs;        /* room for each output, aligned to its element */
    const atomic_bool *stop;     /* optional; once set, the run fails with ERROR_CANCELLED */
    uint64_t *step_ns;           /* optional; each step's time is added to its entry */
    /* In place of `outputs`, where the binding does not know them: receives each, to copy. */
    bool (*deliver)(void *context, size_t output, const struct tensor *result, struct error *err);
    void *context;
};

/* Runs on the calling thread, which owns `worker`; idle threads of its pool join in. Allocates
 * nothing once the worker's arena is large enough. */
bool binding_run(const struct binding *binding, struct worker *worker, const struct run *run,
                 struct error *err);

struct step_info {
    const char *node_name, *op_name;
    struct tensor output; /* the first, without data */
    double operations;    /* multiplies plus adds of a matrix product or convolution, else 0 */
    size_t moved_bytes;   /* inputs, weights and outputs */
};
struct step_info binding_step_info(const struct binding *binding, size_t step);

/* Measures the float operations per second that one core reaches with the model's kernels. */
double model_peak_operations_per_s(const struct model *model);
