/* engine/device/program.h: a program whose nodes are shared between a GPU and the CPU. */
#pragma once
#include "engine/device/sites.h"

/* What a model is being compiled for, and all that has been placed there so far. */
struct gpu_target {
    struct gpu *gpu;
    enum precision precision;
    struct gpu_program *newest; /* a model that runs in stages has several */
    size_t n_partitions, n_gpu_nodes, n_cpu_nodes, device_bytes;
    char obstacle[200]; /* the first node that the GPU has no kernel for */
};

struct device_block {
    void *memory;
    size_t size_bytes;
};

struct gpu_program {
    struct program *program;
    struct gpu *gpu;
    enum precision precision;
    struct site *sites;
    /* By id: where a constant is on the device, as it is and as halves. */
    const void *(*residents)[2];
    struct device_block *blocks;
    size_t n_blocks;
    struct gpu_program *older;
};

/* Moves what it can of an unpacked program to the GPU, weights included. It leaves `*out` NULL if
 * that is nothing. Needs the GPU's loading slot. Free the result before the program, even after a
 * failure. */
bool gpu_program_new(struct program *program, struct gpu_target *target, bool is_whole_model,
                     struct gpu_program **out, struct error *err);
void gpu_program_free(struct gpu_program *placed);

/* Frees the host's copies of weights that only the GPU reads, and returns their size. No run may
 * be under way. */
size_t gpu_program_drop_originals(struct gpu_program *placed);

/* Appends the graph, with each node's device. */
void gpu_program_print(const struct gpu_program *placed, struct buffer *out);
