/* daemon/service/staging.h: the memory in which a worker joins requests. It is kept from batch to
 * batch: fresh pages cost more than the copy, and under overload the budget would have none to
 * give. */
#pragma once
#include "base/budget.h"
#include "base/tensor.h"

/* Start with the first set. */
struct staging {
    struct budget *budget;
    char *data;
    size_t size_bytes;
    unsigned idle_runs; /* in a row, that had use for little of it or none */
};

/* Gives each tensor its data, which lasts until the next call. */
bool staging_place(struct staging *staging, struct tensor *tensors, size_t count,
                   struct error *err);
/* Call it once for each run, so that memory which is not needed any more goes back. */
void staging_age(struct staging *staging);
/* Gives the memory back. It may be used again. */
void staging_clear(struct staging *staging);
