/* engine/cpu/arena.h: the memory in which one thread runs plans, of any model. */
#pragma once
#include "base/budget.h"
#include "base/error.h"
#include "base/tensor.h"

/* Start with the budget set, which may be NULL, and the rest zero. */
struct arena {
    struct budget *budget;
    char *data;
    size_t size_bytes;
    struct tensor *operands; /* those of the current step */
    size_t operand_capacity;
};

/* Gives back its memory. It may be used again. */
void arena_clear(struct arena *arena);
/* Makes it at least that large. If it grows, its contents are lost. */
bool arena_grow(struct arena *arena, size_t size_bytes, struct error *err);
bool arena_reserve_operands(struct arena *arena, size_t count, struct error *err);
