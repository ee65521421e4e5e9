/* tests/support/gpu.h: models from text on the emulated GPU. A test's process opens it once. */
#pragma once
#include "engine/gpu.h"
#include "tests/support/graph_text.h"

/* The first call decides the budget; 0 is the default. */
struct gpu *test_gpu(size_t budget_bytes);
/* All that the GPU has logged. */
const char *test_gpu_log(void);
/* Names a fault of tests/cuda/emulator/control.h. */
void test_gpu_inject(const char *fault);

/* The caller owns it. NULL, with the error, if it does not load. */
struct model *test_try_gpu_model(const char *text, enum precision precision, struct error *err);
/* One that the GPU has taken. It lasts until the test ends. */
struct model *test_gpu_model(const char *text, enum precision precision);
const char *test_placement_text(const struct model *model);

/* As test_try_run, on one of the GPU's slots. */
const struct tensor *test_try_gpu_run(struct model *model, const struct tensor *inputs, size_t slot,
                                      bool *used_gpu, struct error *err);
/* Runs on the GPU, with and without a graph, and compares each output with the CPU's. */
void test_assert_gpu_agrees(struct model *model, const struct tensor *inputs, double tolerance);
