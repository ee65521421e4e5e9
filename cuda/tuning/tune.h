/* cuda/tuning/tune.h: finds the fastest way to run a float layer on a GPU, once for each process
 * and, thanks to the notebook, mostly once for each host. */
#pragma once
#include "cuda/tuning/candidate.h"

/* `*best` lives as long as the process, and is null where the default method should run. It fails
 * only if the GPU is lost. */
bool tune_layer(const tuning_task &task, const candidate **best, error *err);
/* All that a choice depends on. */
std::string tuning_key(const tuning_task &task);
/* Whether a candidate may be launched on these addresses. */
bool is_aligned_as_tuned(const layer &l);
