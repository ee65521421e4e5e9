/* cuda/tuning/trial.h: checks and times candidates on the GPU, with random data.
 *
 * A candidate runs twice into a poisoned output, and must agree with the plain kernel each time:
 * first on ordinary numbers, then with a NaN among them and the output laid over the residual. It
 * is timed within a CUDA graph, as it will be served. */
#pragma once
#include "cuda/tuning/contest.h"
#include "cuda/tuning/samples.h"

class trial
{
  public:
    explicit trial(const tuning_task &task); /* allocates nothing before the first verdict */
    trial(const trial &) = delete;
    ~trial();
    verdict judge(const candidate &entry);

  private:
    enum pass { ORDINARY, AWKWARD, PASSES };

    bool ok(cudaError_t status);
    bool allocate(device_floats *floats, size_t count);
    bool set_up();
    bool begin_pass(pass which, const device_floats &output, layer *l);
    bool check(const candidate &entry, void *workspace, pass which);
    bool capture(const candidate &entry, void *workspace, cudaGraphExec_t *replay);
    bool time(cudaGraphExec_t replay, double *microseconds);
    verdict failure(bool is_the_candidates);

    const tuning_task &task;
    device_floats x = {}, weights = {}, bias = {}, residual = {}, y = {}, wanted[PASSES] = {};
    device_floats differs = {};
    int *differs_on_host = nullptr;
    cudaEvent_t started = nullptr, ended = nullptr;
    bool is_set_up = false;
    error err = {};
};
