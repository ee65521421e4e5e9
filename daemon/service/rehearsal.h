/* daemon/service/rehearsal.h: running a new version on invented inputs. A failure says little, as
 * their values may not be valid. */
#pragma once
#include "daemon/service/batch.h"

/* A bound request that owns its inputs. Without `warm_up` it has one row, which takes a model whose
 * inputs have fixed sizes past axis 0, and are not large. */
struct request *rehearsal_invent(struct version *version, const struct warm_up *warm_up,
                                 struct budget *budget, uint64_t seed, struct error *err);
/* Tries merging on two invented requests, with the verdict of batch_run_trial. */
enum merging rehearsal_try_merging(struct version *version, struct budget *budget,
                                   struct execution *execution, struct error *reason);
