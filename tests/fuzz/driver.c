/* Usage: FUZZ_TARGET=NAME PROGRAM MUTATIONS FILE...
 *
 * Runs each file, and then that many seeded mutations of them. Each input is first written to
 * ./last-input, where a crash leaves it. Linked with libFuzzer, whose main and mutator overrule
 * the weak ones here, it is an ordinary libFuzzer program instead. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/blob.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
fuzz_mutator LLVMFuzzerMutate;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(data, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    fuzz_seed(seed);
    return fuzz_mutate(data, size, max_size);
}

__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size)
{
    size_t at = fuzz_below(size), count = fuzz_below(MIN(size - at, 16) + 1);
    switch (size ? fuzz_below(8) : 0) {
    case 0:
        return at;
    case 1:
        memmove(data + at, data + at + count, size - at - count);
        return size - count;
    case 2:
        count = MIN(count, max_size - size);
        memmove(data + at + count, data + at, size - at);
        return size + count;
    case 3:
        return fuzz_mutate_words(data, size, max_size);
    case 4:
    case 5:
        data[at] = data[fuzz_below(size)];
        return size;
    default:
        data[at] ^= (uint8_t)(1U << fuzz_below(8));
        return size;
    }
}

size_t fuzz_mutate_bytes(uint8_t *data, size_t size, size_t max_size)
{
    return LLVMFuzzerMutate(data, size, max_size);
}

/* From a block of its exact size, so that the sanitizers see a read past the end. */
static void replay(const uint8_t *data, size_t size, int record)
{
    FUZZ_CHECK(pwrite(record, data, size, 0) == (ssize_t)size && !ftruncate(record, (off_t)size));
    uint8_t *copy = malloc(MAX(size, 1));
    FUZZ_CHECK(copy);
    fuzz_run(memcpy(copy, data, size), size);
    free(copy);
}

static void replay_file(const char *path, size_t n_changes, int record)
{
    enum { ROOM_TO_GROW = 1024 };
    struct error err;
    OWNED(blob) *file = blob_read(path, &err);
    uint8_t *data = file ? malloc(file->size + ROOM_TO_GROW) : NULL;
    FUZZ_CHECK(data);
    size_t size = file->size;
    memcpy(data, file->bytes, size);
    for (size_t i = 0; i < n_changes; i++)
        size = fuzz_mutate(data, size, file->size + ROOM_TO_GROW);
    replay(data, size, record);
    free(data);
}

__attribute__((weak)) int main(int argc, char **argv)
{
    int record = open("last-input", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    FUZZ_CHECK(argc > 2 && record >= 0);
    char **paths = argv + 2;
    size_t n_paths = (size_t)argc - 2, n_mutations = strtoul(argv[1], NULL, 10);
    for (size_t i = 0; i < n_paths; i++)
        replay_file(paths[i], 0, record);
    for (size_t i = 0; i < n_mutations; i++) {
        fuzz_seed(i);
        replay_file(paths[i % n_paths], 1 + fuzz_below(3), record);
    }
    return EXIT_SUCCESS;
}
