/* daemon/service/batch.h: running bound requests on a worker. Each one's outcome is left in its
 * reply. */
#pragma once
#include "daemon/service/request_course.h"
#include "daemon/service/staging.h"

struct gpu_slot;

struct execution {
    struct worker *worker; /* or else: */
    struct gpu_slot *slot;
    const atomic_bool *stop; /* of a merged run; a request that runs alone heeds its own */
    struct staging *staging;
    bool is_rehearsal; /* of invented requests, which heed `stop`, and stay out of the statistics */
    bool missed_gpu;   /* set if the slot left a run to the CPU */
};

bool batch_run_alone(struct request *request, struct execution *execution);
/* Runs the members as one, and says whether that went well. If not, they have run singly, so that a
 * fault stays with its owner. */
bool batch_run(const struct batch *batch, struct execution *execution);

/* Answers the members singly, then runs them merged and compares. The verdict is MERGING_FREELY,
 * MERGING_NEVER with the reason, or MERGING_UNTRIED if the trial could not tell. */
enum merging batch_run_trial(const struct batch *batch, struct execution *execution,
                             struct error *reason);
