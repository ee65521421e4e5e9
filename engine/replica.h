/* engine/replica.h: a model compiled once more, for a GPU. */
#pragma once
#include "engine/compiled.h"
#include "engine/device/plan.h"

enum verdict { VERDICT_PENDING, VERDICT_AGREES, VERDICT_REFUSED };

struct replica {
    struct gpu_target target;
    struct model *model; /* NULL if it was refused at load */
    _Atomic enum verdict verdict;
    atomic_bool is_refusing; /* the first to set it writes the refusal, then the verdict */
    struct error refusal;
    atomic_int complaints;
};

/* Adds a replica for each GPU to a finished model. `source` is its graph as imported, which this
 * takes. Only lack of the host's memory fails it. */
bool replicas_new(struct model *model, struct graph *source, const struct model_options *options,
                  const struct compilation *compilation, struct error *err);
void replicas_free(struct model *model);

/* The rest need the slot's lock, and its GPU entered. */

/* Runs the inputs on the CPU, whose binding that is, and on the replica. A mismatch is
 * ERROR_INTERNAL. `*is_proof` is false if the run told nothing: the CPU refused it or gave only
 * NaN, or the GPU had no part in it. */
bool replica_compare(struct replica *replica, const struct binding *binding,
                     const struct tensor *inputs, const atomic_bool *stop, struct gpu_slot *slot,
                     bool *is_proof, struct error *err);

/* The same with made-up inputs of one row. If they agree, it warms the GPU's idle slots. */
bool replica_try(struct replica *replica, struct model *model, struct gpu_slot *slot,
                 bool *is_proof, struct error *err);
