#include "daemon/model/brevity.h"

#include "base/clock.h"

/* Waking a worker, and then the loop again, takes twice this or more. */
static const uint64_t BRIEF_NS = 8 * NS_PER_US;
enum { MAX_MEMORY_BYTES = 256 << 10 };
enum { SLOW_RUNS_TO_FORGET = 3 }; /* a single one is most likely noise */

uint64_t brevity_key(const struct binding *binding, const struct tensor *inputs,
                     const struct model_info *info)
{
    const struct binding_info *bound = binding_info(binding);
    size_t memory_bytes = bound->arena_bytes;
    for (size_t i = 0; i < info->n_inputs; i++)
        memory_bytes += tensor_bytes(&inputs[i]);
    return !bound->cost_varies && memory_bytes <= MAX_MEMORY_BYTES ? bound->serial : 0;
}

bool brevity_knows(const struct brevity *brevity, uint64_t key)
{
    return key && brevity->slots[key % BREVITY_SLOTS].key == key;
}

void brevity_record(struct brevity *brevity, uint64_t key, uint64_t elapsed_ns)
{
    size_t at = key % BREVITY_SLOTS;
    if (key && elapsed_ns <= BRIEF_NS) {
        brevity->slots[at].key = key;
        brevity->slots[at].slow_runs = 0;
    } else if (brevity_knows(brevity, key) &&
               ++brevity->slots[at].slow_runs == SLOW_RUNS_TO_FORGET) {
        brevity->slots[at].key = 0;
    }
}
