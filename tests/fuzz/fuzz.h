/* tests/fuzz/fuzz.h: what the fuzz targets and their drivers share. docs/testing.md has the rest.
 */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

typedef int fuzz_function(const uint8_t *data, size_t size);
/* Changes an input in place, and returns its new size. */
typedef size_t fuzz_mutator(uint8_t *data, size_t size, size_t max_size);

void fuzz_register(const char *file, fuzz_function *function);
void fuzz_register_mutator(const char *file, fuzz_mutator *mutator);

/* The drivers' side: the target is the one that $FUZZ_TARGET names. */
void fuzz_run(const uint8_t *data, size_t size);
fuzz_mutator fuzz_mutate;

fuzz_mutator fuzz_mutate_bytes;    /* the driver's own, which knows no format */
fuzz_mutator fuzz_mutate_words;    /* aligned numbers, keeping the size: FlatBuffers, frames */
fuzz_mutator fuzz_mutate_protobuf; /* one field at any depth, keeping the lengths around it right */

uint64_t fuzz_hash(uint64_t hash, const void *data, size_t size);
void fuzz_seed(uint64_t seed);
/* Seeds by an input, so that what a target then draws is the same when it is replayed. */
void fuzz_seed_by(const uint8_t *data, size_t size);
uint64_t fuzz_random(void);
size_t fuzz_below(size_t limit); /* 0 for a limit of 0 */
/* Mostly small, else near a power of two. */
int64_t fuzz_awkward_number(void);

/* Set once an input has had 50 ms of CPU time. One that takes 20 s is a finding. */
extern atomic_bool fuzz_is_late;

/* The path of a file with those bytes, until the next call. */
const char *fuzz_file(const uint8_t *data, size_t size);
/* Reads every byte, so that the sanitizers see a pointer that only the caller would have used. */
void fuzz_touch(const void *data, size_t size);

_Noreturn void fuzz_fail(const char *file, int line, const char *what);
#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
/* Every refusal has a code and a message, and none blames us. Start the error from {0}. */
void fuzz_check_error(const struct error *err);
