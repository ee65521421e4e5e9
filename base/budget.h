/* base/budget.h: a memory limit that threads charge before they allocate. NULL has no limit. */
#pragma once
#include <stdatomic.h>

#include "base/error.h"

struct budget {
    atomic_size_t limit_bytes; /* may change, even to less than is in use */
    const char *setting;       /* what a refusal tells the user to raise */
    atomic_size_t used_bytes;
};

/* Fails with ERROR_TOO_LARGE if the size could never fit, else with ERROR_UNAVAILABLE. */
bool budget_charge(struct budget *budget, size_t size_bytes, struct error *err);
void budget_refund(struct budget *budget, size_t size_bytes);
