#include "daemon/service/staging.h"

#include "base/checked.h"
#include "base/mem.h"

enum { MAX_IDLE_RUNS = 64, LITTLE_PART = 4 };

static bool reserve(struct staging *staging, size_t size_bytes, struct error *err)
{
    if (size_bytes >= staging->size_bytes / LITTLE_PART)
        staging->idle_runs = 0;
    if (staging->data && size_bytes <= staging->size_bytes)
        return true;
    staging_clear(staging);
    if (!budget_charge(staging->budget, size_bytes, err))
        return false;
    staging->size_bytes = size_bytes;
    staging->data = mem_aligned(size_bytes);
    if (staging->data)
        return true;
    staging_clear(staging);
    return error_no_memory(err);
}

bool staging_place(struct staging *staging, struct tensor *tensors, size_t count, struct error *err)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (!checked_add(size_bytes, round_up(tensor_bytes(&tensors[i]), MEM_ALIGNMENT),
                         &size_bytes))
            return error_no_memory(err);
    if (!reserve(staging, size_bytes, err))
        return false;
    for (size_t i = 0, offset = 0; i < count; i++) {
        tensors[i].data = staging->data + offset;
        offset += round_up(tensor_bytes(&tensors[i]), MEM_ALIGNMENT);
    }
    return true;
}

void staging_age(struct staging *staging)
{
    if (staging->data && ++staging->idle_runs > MAX_IDLE_RUNS)
        staging_clear(staging);
}

void staging_clear(struct staging *staging)
{
    mem_free(staging->data);
    budget_refund(staging->budget, staging->size_bytes);
    *staging = (struct staging){.budget = staging->budget};
}
