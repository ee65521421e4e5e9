#include "cuda/tuning/trial.h"

#include <algorithm>

namespace
{

constexpr int NAN_BYTE = 0xff, RUNS_PER_GRAPH = 4, REPLAYS = 3;
enum seed { X_SEED, WEIGHT_SEED, BIAS_SEED, RESIDUAL_SEED };

size_t size_bytes(const device_floats &floats)
{
    return floats.count * dtype_size(floats.type);
}

/* For sums of about 1. That of fp32 is far below the error of TF32, which so cannot slip in. */
float tolerance_of(enum precision precision)
{
    return precision == PRECISION_FP32 ? 3e-5F : 5e-3F;
}

} // namespace

trial::trial(const tuning_task &given) : task(given)
{
}

trial::~trial()
{
    if (!x.data)
        return;
    ok(cudaStreamSynchronize(task.stream));
    for (const device_floats &floats :
         {x, weights, bias, residual, y, wanted[ORDINARY], wanted[AWKWARD], differs})
        if (floats.data)
            cuda_free(task.device, floats.data, size_bytes(floats));
    ok(cudaFreeHost(differs_on_host));
    for (cudaEvent_t event : {started, ended})
        if (event)
            ok(cudaEventDestroy(event));
}

bool trial::ok(cudaError_t status)
{
    return cuda_check(status, "trying a candidate", &err);
}

bool trial::allocate(device_floats *floats, size_t count)
{
    *floats = {task.shape.type, nullptr, count};
    floats->data = cuda_alloc(task.device, size_bytes(*floats), &err);
    return floats->data;
}

bool trial::set_up()
{
    const layer &l = task.shape;
    const filter_shape &filter = l.filter;
    size_t inputs = (size_t)l.images * l.down.in * l.across.in * filter.groups * filter.depth;
    size_t pixels = layer_pixels(l);
    float weight_scale = sqrtf(3.0F / (float)dense_layout(filter).filter);
    bool has_room = allocate(&x, inputs) && allocate(&weights, packed_elements(filter, l.type)) &&
                    allocate(&bias, filter.filters) &&
                    allocate(&residual, task.has_residual ? pixels * filter.filters : 1) &&
                    allocate(&y, pixels * l.y_stride) && allocate(&wanted[ORDINARY], y.count) &&
                    allocate(&wanted[AWKWARD], y.count) && allocate(&differs, sizeof(int)) &&
                    ok(cudaHostAlloc((void **)&differs_on_host, sizeof(int), 0)) &&
                    ok(cudaEventCreateWithFlags(&started, cudaEventDefault)) &&
                    ok(cudaEventCreateWithFlags(&ended, cudaEventDefault));
    if (!has_room || !ok(fill_randomly(weights, WEIGHT_SEED, weight_scale, task.stream)) ||
        !ok(fill_randomly(bias, BIAS_SEED, 1, task.stream)) ||
        !ok(fill_randomly(residual, RESIDUAL_SEED, 1, task.stream)))
        return false;
    for (pass which : {ORDINARY, AWKWARD}) {
        layer placed;
        if (!begin_pass(which, wanted[which], &placed) ||
            !ok(method_launch(placed, {}, nullptr, task.stream)))
            return false;
    }
    return ok(cudaStreamSynchronize(task.stream));
}

bool trial::begin_pass(pass which, const device_floats &output, layer *l)
{
    bool is_in_place = which == AWKWARD && task.has_residual && residual.count == output.count;
    *l = task.shape;
    l->x = x.data;
    l->weights = weights.data;
    l->bias = task.has_bias ? bias.data : nullptr;
    l->residual = is_in_place ? output.data : task.has_residual ? residual.data : nullptr;
    l->y = output.data;
    return ok(fill_randomly(x, X_SEED, 1, task.stream)) &&
           (which == ORDINARY ||
            ok(cudaMemsetAsync(x.data, NAN_BYTE, dtype_size(x.type), task.stream))) &&
           ok(is_in_place ? fill_randomly(output, RESIDUAL_SEED, 1, task.stream)
                          : cudaMemsetAsync(l->y, NAN_BYTE, size_bytes(output), task.stream));
}

bool trial::check(const candidate &entry, void *workspace, pass which)
{
    layer l;
    bool ran = begin_pass(which, y, &l) && entry.launch(l, workspace, task.stream, &err) &&
               ok(cudaMemsetAsync(differs.data, 0, sizeof(int), task.stream)) &&
               ok(compare_floats(y, wanted[which].data, tolerance_of(task.precision),
                                 (int *)differs.data, task.stream)) &&
               ok(cudaMemcpyAsync(differs_on_host, differs.data, sizeof(int),
                                  cudaMemcpyDeviceToHost, task.stream)) &&
               ok(cudaStreamSynchronize(task.stream));
    if (ran && *differs_on_host)
        return error_set(&err, ERROR_INTERNAL, "it differs from the plain kernel%s",
                         which == AWKWARD ? " on NaN, or in place" : "");
    return ran;
}

bool trial::capture(const candidate &entry, void *workspace, cudaGraphExec_t *replay)
{
    layer l;
    if (!begin_pass(ORDINARY, y, &l) ||
        !ok(cudaStreamBeginCapture(task.stream, cudaStreamCaptureModeThreadLocal)))
        return false;
    bool launched = true;
    for (int run = 0; launched && run < RUNS_PER_GRAPH; run++)
        launched = entry.launch(l, workspace, task.stream, &err);
    cudaGraph_t graph = nullptr;
    bool made = ok(cudaStreamEndCapture(task.stream, &graph)) && launched &&
                ok(cudaGraphInstantiate(replay, graph, 0));
    return (!graph || ok(cudaGraphDestroy(graph))) && made;
}

/* The least of a few, since other models may be at work on the GPU. */
bool trial::time(cudaGraphExec_t replay, double *microseconds)
{
    *microseconds = INFINITY;
    for (int i = 0; i < REPLAYS; i++) {
        float ms = 0;
        if (!ok(cudaEventRecord(started, task.stream)) ||
            !ok(cudaGraphLaunch(replay, task.stream)) || !ok(cudaEventRecord(ended, task.stream)) ||
            !ok(cudaEventSynchronize(ended)) || !ok(cudaEventElapsedTime(&ms, started, ended)))
            return false;
        *microseconds = std::min(*microseconds, 1000.0 * ms / RUNS_PER_GRAPH);
    }
    return true;
}

/* Only an error that poisons the context is still there at the next call. */
verdict trial::failure(bool is_the_candidates)
{
    std::string reason = err.message;
    bool lacks_memory = err.code == ERROR_UNAVAILABLE;
    cudaGetLastError();
    if (!ok(cudaStreamSynchronize(task.stream)))
        return {verdict::POISONED, 0, err.message};
    return {is_the_candidates && !lacks_memory ? verdict::DROPPED : verdict::POSTPONED, 0, reason};
}

verdict trial::judge(const candidate &entry)
{
    if (!is_set_up && (x.data || !(is_set_up = set_up())))
        return failure(false);
    size_t workspace_bytes = std::max<size_t>(entry.workspace_bytes(), 1);
    void *workspace = cuda_alloc(task.device, workspace_bytes, &err);
    if (!workspace)
        return failure(false);

    cudaGraphExec_t replay = nullptr;
    verdict found = {verdict::AGREES, 0, ""};
    if (!ok(cudaMemsetAsync(workspace, NAN_BYTE, workspace_bytes, task.stream)) ||
        !check(entry, workspace, ORDINARY) || !check(entry, workspace, AWKWARD) ||
        !capture(entry, workspace, &replay) || !time(replay, &found.microseconds))
        found = failure(true);
    if (replay)
        ok(cudaGraphExecDestroy(replay));
    cuda_free(task.device, workspace, workspace_bytes);
    return found;
}
