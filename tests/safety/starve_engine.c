/* Usage: starve_engine MODEL_FILE...
 *
 * Loads, runs and frees each model again and again, failing each of its allocations in turn. The
 * step that meets the failure must say so, and its second try must give the usual result. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/blob.h"
#include "engine/cpu/worker.h"
#include "tests/fuzz/model.h"

/* With an empty arena, so that this too has to be allocated. */
static uint64_t try_model(const struct blob *file, uint64_t failing, uint64_t *n_allocations)
{
    struct worker *worker = fuzz_model_worker();
    arena_clear(&worker->arena);
    uint64_t first = mem_allocation_count();
    mem_fail_allocation(failing ? first + failing : 0);
    uint64_t digest = fuzz_model_once(file->bytes, file->size, worker);
    mem_fail_allocation(0);
    *n_allocations = mem_allocation_count() - first;
    return digest;
}

static bool starve(const char *path, uint64_t *n_failed)
{
    struct error err;
    OWNED(blob) *file = blob_read(path, &err);
    FUZZ_CHECK(file);
    uint64_t count, ignored, usual = try_model(file, 0, &count);
    for (uint64_t failing = 1; failing <= count; failing++, ++*n_failed) {
        if (try_model(file, failing, &ignored) != usual) {
            printf("%s: another result when allocation %" PRIu64 " fails\n", path, failing);
            return false;
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    uint64_t n_failed = 0;
    bool ok = true;
    for (int i = 1; i < argc; i++)
        ok &= starve(argv[i], &n_failed);
    printf("failed %" PRIu64 " allocations\n", n_failed);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
