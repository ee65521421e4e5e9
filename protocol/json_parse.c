/* jansson's lexer ignores a failed allocation: it drops a character, and may then run past the end
 * of its buffer. So a parse never sees one. It is left by a long jump, and we free what it had. */
#include "protocol/json_parse.h"

#include <setjmp.h>

#include "base/mem.h"

struct blocks {
    void **at;
    size_t count, capacity;
};

/* Nothing is freed before the parse ends, so all that was made is still there to free. */
struct parse {
    jmp_buf escape;
    struct blocks made, dropped;
};

static _Thread_local struct parse *current;

static void make_room(struct blocks *blocks)
{
    if (blocks->count < blocks->capacity)
        return;
    size_t capacity = blocks->capacity ? 2 * blocks->capacity : 96;
    void **larger = mem_resize(blocks->at, capacity, sizeof *larger);
    if (!larger)
        longjmp(current->escape, 1);
    blocks->at = larger;
    blocks->capacity = capacity;
}

static void *allocate(size_t size_bytes)
{
    if (!current)
        return mem_resize(NULL, size_bytes, 1);
    make_room(&current->made);
    void *block = mem_resize(NULL, size_bytes, 1);
    if (!block)
        longjmp(current->escape, 1);
    return current->made.at[current->made.count++] = block;
}

static void release(void *block)
{
    if (!current) {
        mem_free(block);
        return;
    }
    make_room(&current->dropped);
    current->dropped.at[current->dropped.count++] = block;
}

/* Before any thread starts. */
__attribute__((constructor)) static void install_allocator(void)
{
    json_set_alloc_funcs(allocate, release);
}

/* Not inlined, since a jump may undo changes to the variables of the function that set it. */
__attribute__((noinline)) static bool try_to_parse(json_t **root, const char *text, size_t size,
                                                   size_t flags, json_error_t *fault)
{
    if (setjmp(current->escape))
        return false;
    *root = json_loadb(text, size, flags, fault);
    return true;
}

json_t *json_parse(const char *text, size_t size, size_t flags, json_error_t *fault)
{
    struct parse parse = {0};
    json_t *root = NULL;
    current = &parse;
    bool has_ended = try_to_parse(&root, text, size, flags, fault);
    current = NULL;

    const struct blocks *unwanted = has_ended ? &parse.dropped : &parse.made;
    for (size_t i = 0; i < unwanted->count; i++)
        mem_free(unwanted->at[i]);
    mem_free(parse.made.at);
    mem_free(parse.dropped.at);
    if (!has_ended) {
        *fault = (json_error_t){.text = "out of memory"};
        fault->text[JSON_ERROR_TEXT_LENGTH - 1] =
            json_error_out_of_memory; /* as jansson keeps it */
    }
    return root;
}
