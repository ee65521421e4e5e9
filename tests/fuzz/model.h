/* tests/fuzz/model.h: loads a model file of either format, then binds and runs made-up requests. */
#pragma once
#include "tests/fuzz/fuzz.h"

struct worker *fuzz_model_worker(void);
/* Returns a digest of the answers and refusals. A step that lacks memory gets a second try. */
uint64_t fuzz_model_once(const uint8_t *data, size_t size, struct worker *worker);
/* That, and for some files again with one allocation failing. */
void fuzz_model(const uint8_t *data, size_t size);
