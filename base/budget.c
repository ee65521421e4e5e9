#include "base/budget.h"

bool budget_charge(struct budget *budget, size_t size_bytes, struct error *err)
{
    if (!budget)
        return true;
    size_t limit = budget->limit_bytes;
    if (size_bytes > limit)
        return error_set(err, ERROR_TOO_LARGE, "needs %zu bytes of memory, but %s is %zu",
                         size_bytes, budget->setting, limit);
    size_t used = atomic_load(&budget->used_bytes);
    do {
        if (used > limit - size_bytes)
            return error_set(err, ERROR_UNAVAILABLE,
                             "needs %zu bytes of memory, but %zu are in use and %s is %zu",
                             size_bytes, used, budget->setting, limit);
    } while (!atomic_compare_exchange_weak(&budget->used_bytes, &used, used + size_bytes));
    return true;
}

void budget_refund(struct budget *budget, size_t size_bytes)
{
    if (budget)
        atomic_fetch_sub(&budget->used_bytes, size_bytes);
}
