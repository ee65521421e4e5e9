/* cuda/queue.cc: a stream, waiting for it, and recording its work as a graph. */
#include <chrono>
#include <new>

#include "cuda/host.h"

struct cuda_queue {
    cudaStream_t stream;
    cudaEvent_t done;
};

cuda_queue *queue_new(error *err)
{
    auto *queue = new (std::nothrow) cuda_queue{};
    if (!queue) {
        error_no_memory(err);
        return nullptr;
    }
    if (cuda_check(cudaStreamCreateWithFlags(&queue->stream, cudaStreamNonBlocking),
                   "creating a stream", err) &&
        cuda_check(
            cudaEventCreateWithFlags(&queue->done, cudaEventBlockingSync | cudaEventDisableTiming),
            "creating an event", err))
        return queue;
    queue_free(queue);
    return nullptr;
}

void queue_free(cuda_queue *queue)
{
    if (queue && queue->done)
        cuda_check_release(cudaEventDestroy(queue->done));
    if (queue && queue->stream)
        cuda_check_release(cudaStreamDestroy(queue->stream));
    delete queue;
}

cudaStream_t queue_stream(cuda_queue *queue)
{
    return queue->stream;
}

bool queue_upload(cuda_queue *queue, void *to, const void *from, size_t size_bytes, error *err)
{
    return cuda_check(cudaMemcpyAsync(to, from, size_bytes, cudaMemcpyHostToDevice, queue->stream),
                      "copying to the GPU", err);
}

bool queue_download(cuda_queue *queue, void *to, const void *from, size_t size_bytes, error *err)
{
    return cuda_check(cudaMemcpyAsync(to, from, size_bytes, cudaMemcpyDeviceToHost, queue->stream),
                      "copying from the GPU", err);
}

bool queue_zero(cuda_queue *queue, void *memory, size_t size_bytes, error *err)
{
    return cuda_check(cudaMemsetAsync(memory, 0, size_bytes, queue->stream), "clearing GPU memory",
                      err);
}

/* Being woken would add a tenth to a short run, so the thread polls before it sleeps. */
bool queue_wait(cuda_queue *queue, error *err)
{
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds POLLING_TIME{1000};
    const char *what = "waiting for the GPU";
    if (!cuda_check(cudaEventRecord(queue->done, queue->stream), what, err))
        return false;
    for (auto end = Clock::now() + POLLING_TIME; Clock::now() < end;) {
        cudaError_t status = cudaEventQuery(queue->done);
        if (status != cudaErrorNotReady)
            return cuda_check(status, what, err);
        (void)cudaGetLastError(); /* some runtimes keep "not ready" as the last error */
    }
    return cuda_check(cudaEventSynchronize(queue->done), what, err);
}

cuda_graph *queue_capture(cuda_queue *queue, bool (*enqueue)(void *context, error *err),
                          void *context, error *err)
{
    /* In the global mode, another thread's allocation would spoil the capture. */
    const char *what = "capturing a graph";
    if (!cuda_check(cudaStreamBeginCapture(queue->stream, cudaStreamCaptureModeThreadLocal), what,
                    err))
        return nullptr;
    bool is_whole = enqueue(context, err);
    cudaGraph_t graph = nullptr;
    error later;
    is_whole &=
        cuda_check(cudaStreamEndCapture(queue->stream, &graph), what, is_whole ? err : &later);

    cudaGraphExec_t executable = nullptr;
    is_whole = is_whole && cuda_check(cudaGraphInstantiate(&executable, graph, 0),
                                      "instantiating a graph", err);
    if (graph)
        cuda_check_release(cudaGraphDestroy(graph));
    return is_whole ? reinterpret_cast<cuda_graph *>(executable) : nullptr;
}

bool queue_replay(cuda_queue *queue, cuda_graph *graph, error *err)
{
    return cuda_check(cudaGraphLaunch(reinterpret_cast<cudaGraphExec_t>(graph), queue->stream),
                      "launching a graph", err);
}

void captured_free(cuda_graph *graph)
{
    if (graph)
        cuda_check_release(cudaGraphExecDestroy(reinterpret_cast<cudaGraphExec_t>(graph)));
}
