/* tests/fuzz/target.h: makes the file fuzz_NAME.c that includes it the target NAME.
 *
 * That file defines LLVMFuzzerTestOneInput as usual. It runs in a folder whose models/ holds those
 * of prepare.py. */
#pragma once
#include "tests/fuzz/fuzz.h"

/* Static, so that one program can hold many targets. */
static int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((constructor)) static void register_target(void)
{
    fuzz_register(__BASE_FILE__, LLVMFuzzerTestOneInput);
}

/* Optional. Most of the target's inputs are then changed by this, and the rest as plain bytes. */
#define FUZZ_MUTATOR(mutator)                                       \
    __attribute__((constructor)) static void register_mutator(void) \
    {                                                               \
        fuzz_register_mutator(__BASE_FILE__, mutator);              \
    }                                                               \
    fuzz_mutator mutator##_is_registered
