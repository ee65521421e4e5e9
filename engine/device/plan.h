/* engine/device/plan.h: a GPU program fitted to one set of input shapes, and running that.
 *
 * All that the host holds during a run is in the slot's pinned memory: inputs, outputs and the
 * CPU's arena. So every transfer is a single copy between addresses that a graph can bake in. */
#pragma once
#include "engine/device/program.h"

struct address {
    enum { ADDRESS_FIXED, ADDRESS_PINNED, ADDRESS_ARENA } space;
    size_t offset;
    const void *fixed; /* a constant on either device, or NULL */
};

struct gpu_step {
    const struct instruction *instruction;
    const struct site *site;
    struct tensor *operands; /* inputs, then outputs, in their storage types */
    struct address *addresses, workspace, table;
    size_t out_row_stride;
    struct cuda_choice choice;
};

/* Bytes that binding made or knows, which each run copies into pinned memory. */
struct staged_bytes {
    const void *from;
    size_t offset, size_bytes;
};

struct gpu_plan {
    const struct gpu_program *placed;
    const struct plan *shapes;
    struct gpu_step *steps; /* in the order of their phases */
    size_t n_steps;
    struct address *inputs, *outputs;
    struct staged_bytes *staged;
    size_t n_staged;
    /* The tables follow the fault flag, in pinned memory and in the arena alike. */
    size_t table_bytes, arena_bytes, pinned_bytes;
    uint64_t first_key;  /* for its graphs: this plus the index of a partition's first step */
    atomic_bool has_run; /* from then on it is worth capturing */
};

/* Fills `shapes` as plan_init does, but for places. Its region owns the result. Operators may tune
 * themselves on the slot's stream. ERROR_UNSUPPORTED means that the GPU declines these shapes. */
struct gpu_plan *gpu_plan_new(struct plan *shapes, const struct gpu_program *placed,
                              const struct tensor *inputs, struct gpu_slot *slot,
                              struct error *err);

/* The step as its operator sees it, with those operands. */
struct cuda_step gpu_step_view(const struct gpu_plan *plan, const struct gpu_step *step,
                               const struct tensor *operands, const struct gpu_slot *slot);

/* Sees each step with its operands in place, before and after it runs. The GPU is idle then. */
struct step_watcher {
    bool (*see)(struct step_watcher *watcher, const struct gpu_step *step,
                const struct tensor *operands, bool has_run, struct error *err);
};

/* The run's inputs may have fewer rows than the plan's, and are then padded with zeros; `outputs`
 * says how much of each result is wanted. ERROR_INVALID includes a kernel's fault flag. */
bool gpu_plan_run(struct gpu_plan *plan, struct gpu_slot *slot, const struct run *run,
                  const struct tensor *outputs, struct error *err);
/* Makes the memory and graphs that a run on the slot would. */
bool gpu_plan_warm(struct gpu_plan *plan, struct gpu_slot *slot, struct error *err);
