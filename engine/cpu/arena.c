#include "engine/cpu/arena.h"

#include "base/mem.h"

static void release_data(struct arena *arena)
{
    mem_free(MOVE(arena->data));
    budget_refund(arena->budget, arena->size_bytes);
    arena->size_bytes = 0;
}

void arena_clear(struct arena *arena)
{
    release_data(arena);
    mem_free(MOVE(arena->operands));
    arena->operand_capacity = 0;
}

bool arena_grow(struct arena *arena, size_t size_bytes, struct error *err)
{
    if (size_bytes <= arena->size_bytes)
        return true;

    release_data(arena);
    if (!budget_charge(arena->budget, size_bytes, err))
        return false;
    arena->size_bytes = size_bytes;
    arena->data = mem_filled(size_bytes);
    if (arena->data)
        return true;
    release_data(arena);
    return error_no_memory(err);
}

bool arena_reserve_operands(struct arena *arena, size_t count, struct error *err)
{
    if (count <= arena->operand_capacity)
        return true;
    struct tensor *operands = mem_resize(arena->operands, count, sizeof *operands);
    if (!operands)
        return error_no_memory(err);
    arena->operands = operands;
    arena->operand_capacity = count;
    return true;
}
