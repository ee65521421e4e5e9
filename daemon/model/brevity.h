/* daemon/model/brevity.h: which of a model's bindings are known to run in a few microseconds, and
 * so cost less to run on an event loop than to hand to a worker. Start from {0}. */
#pragma once
#include "engine/model.h"

enum { BREVITY_SLOTS = 8 };

struct brevity {
    struct {
        uint64_t key;
        unsigned slow_runs; /* in a row */
    } slots[BREVITY_SLOTS];
};

/* Names the work of a binding. It is 0 where the last run's time would not bound the next one's, or
 * where the run needs more memory than a loop should keep. */
uint64_t brevity_key(const struct binding *binding, const struct tensor *inputs,
                     const struct model_info *info);
bool brevity_knows(const struct brevity *brevity, uint64_t key);
void brevity_record(struct brevity *brevity, uint64_t key, uint64_t elapsed_ns);
