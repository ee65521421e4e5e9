/* engine/cpu/run.h: runs a plan's steps on a worker. Once that is stopped, both calls fail with
 * ERROR_CANCELLED. */
#pragma once
#include "engine/cpu/worker.h"
#include "engine/plan/plan.h"

/* `step_ns` may be NULL; otherwise each step's time is added to its entry. */
bool cpu_run_plan(struct worker *worker, const struct plan *plan, const struct tensor *inputs,
                  void *const *outputs, uint64_t *step_ns, struct error *err);
/* For a step that lacks only `parallel`. */
bool cpu_run_step(struct worker *worker, const struct op *op, struct step *step, struct error *err);
