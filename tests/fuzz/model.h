/* tests/fuzz/model.h: loads a model file of either format, then binds and runs made-up requests. */
#pragma once
#include "tests/fuzz/fuzz.h"

void fuzz_model(const uint8_t *data, size_t size);
