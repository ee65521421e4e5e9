/* Streams, events and graphs. Work runs only when a wait needs it, so a forgotten wait gives wrong
 * data every time. */
#include <chrono>
#include <deque>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "tests/cuda/emulator/grid.h"
#include "tests/cuda/emulator/runtime.h"

using namespace emulator;
using Clock = std::chrono::steady_clock;

namespace
{

struct Queue {
    std::deque<Work> entries;
    size_t done = 0;
    size_t polled = 0; /* the furthest position that a query has found not ready */
};

/* The point in a stream after `count` pieces of work. Events may outlive their stream. */
struct Position {
    std::shared_ptr<Queue> queue;
    size_t count = 0;
};

} // namespace

struct CUgraph_st {
    std::vector<Work> work;
    int device;
    bool spoilt = false;
};

struct CUgraphExec_st {
    CUgraph_st graph;
};

struct CUstream_st {
    std::shared_ptr<Queue> queue = std::make_shared<Queue>();
    int device = current_device;
    CUgraph_st *capture = nullptr;
    cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
    std::thread::id capturer;
};

struct CUevent_st {
    unsigned flags;
    int device;
    Position position;
    std::shared_ptr<Clock::time_point> time;
};

namespace
{

auto &streams = immortal<std::set<cudaStream_t>>();

void check_stream(cudaStream_t stream)
{
    require(stream, "the default stream is not allowed");
    require(streams.count(stream), "the stream does not exist");
}

Position end_of(cudaStream_t stream)
{
    return {stream->queue, stream->queue->done + stream->queue->entries.size()};
}

bool reached(const Position &position)
{
    return !position.queue || position.queue->done >= position.count;
}

void run_next(Queue *queue)
{
    queue->entries.front()();
    if (is_hung())
        return;
    queue->entries.pop_front();
    queue->done++;
}

void let_others_call(std::chrono::milliseconds pause)
{
    runtime_lock.unlock();
    std::this_thread::sleep_for(pause);
    runtime_lock.lock();
}

cudaError_t run_until(const Position &goal)
{
    using namespace std::chrono_literals;
    read_fault_file();
    if (reached(goal))
        return standing_error();
    DeviceAccess access;
    Clock::time_point turn_began = Clock::now();
    while (!reached(goal) && !standing_error() && !is_hung()) {
        run_next(goal.queue.get());
        if (Clock::now() - turn_began > 50ms) {
            let_others_call(1ms);
            turn_began = Clock::now();
        }
    }
    return standing_error() || reached(goal) ? standing_error() : cudaErrorNotReady;
}

/* Takes a copy, because the stream or event may change while others have the lock. */
cudaError_t wait_for(Position goal)
{
    cudaError_t error;
    while ((error = run_until(goal)) == cudaErrorNotReady)
        let_others_call(std::chrono::milliseconds(10));
    return error;
}

/* Work is never ready when it is first asked about. */
cudaError_t poll(Position goal)
{
    if (reached(goal) || goal.queue->polled >= goal.count)
        return run_until(goal);
    goal.queue->polled = goal.count;
    return cudaErrorNotReady;
}

cudaError_t spoil(cudaStream_t stream)
{
    stream->capture->spoilt = true;
    return cudaErrorStreamCaptureUnsupported;
}

/* Frees it even after a sticky error, so that a leak checker reports only the caller's leaks. */
template <class T> cudaError_t destroy(T *object)
{
    delete object;
    return api_call([] { return cudaSuccess; });
}

bool is_valid_launch(dim3 grid, dim3 block)
{
    size_t threads = (size_t)block.x * block.y * block.z;
    return threads > 0 && threads <= 1024 && block.z <= 64 && grid.x > 0 && grid.x <= INT32_MAX &&
           grid.y > 0 && grid.y <= 65535 && grid.z > 0 && grid.z <= 65535;
}

void check_arguments(const std::vector<const void *> &pointers, int device)
{
    for (const void *pointer : pointers)
        require(!pointer || device_holding(pointer, 0) == device,
                "a kernel's argument does not point into its device's memory");
}

} // namespace

cudaError_t emulator::submit(cudaStream_t stream, Work work)
{
    check_stream(stream);
    if (!stream->capture)
        stream->queue->entries.push_back(std::move(work));
    else if (stream->capture->spoilt)
        return cudaErrorStreamCaptureInvalidated;
    else
        stream->capture->work.push_back(std::move(work));
    return cudaSuccess;
}

cudaError_t emulator::check_not_capturing()
{
    cudaError_t error = cudaSuccess;
    for (cudaStream_t stream : streams)
        if (stream->capture && stream->capture_mode != cudaStreamCaptureModeRelaxed &&
            (stream->capture_mode == cudaStreamCaptureModeGlobal ||
             stream->capturer == std::this_thread::get_id()))
            error = spoil(stream);
    return error;
}

cudaError_t emulator::enqueue_kernel(const void *kernel, dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream,
                                     std::initializer_list<const void *> pointers, Work thread_body)
{
    return api_call([&] {
        check_stream(stream);
        if (cudaError_t error = kernel_image_error())
            return error;
        if (stream->device != current_device)
            return cudaErrorInvalidResourceHandle;
        if (!is_valid_launch(grid, block))
            return cudaErrorInvalidConfiguration;
        if (shared_bytes > shared_bytes_allowed(kernel))
            return cudaErrorInvalidValue;
        std::vector<const void *> arguments = pointers;
        check_arguments(arguments, current_device);
        return submit(stream, [=, device = current_device] {
            if (!kernel_may_run())
                return;
            check_arguments(arguments, device);
            run_grid(grid, block, shared_bytes, thread_body);
            tally.kernels++;
        });
    });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned)
{
    return api_call([=] {
        if (allocation_fails())
            return cudaErrorMemoryAllocation;
        streams.insert(*stream = new CUstream_st);
        return cudaSuccess;
    });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return api_call([=] {
        check_stream(stream);
        require(!stream->capture, "a stream was destroyed during its capture");
        streams.erase(stream);
        delete stream;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return api_call([=] {
        check_stream(stream);
        return stream->capture ? spoil(stream) : wait_for(end_of(stream));
    });
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return api_call([=] {
        check_stream(stream);
        return stream->capture ? spoil(stream) : poll(end_of(stream));
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return api_call([=] {
        if (allocation_fails())
            return cudaErrorMemoryAllocation;
        *event = new CUevent_st{flags, current_device, {}, {}};
        return cudaSuccess;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return destroy(event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return api_call([=] {
        check_stream(stream);
        require(!stream->capture, "events within a capture are not emulated");
        if (event->device != stream->device)
            return cudaErrorInvalidResourceHandle;
        event->time = std::make_shared<Clock::time_point>();
        cudaError_t error = submit(stream, [time = event->time] { *time = Clock::now(); });
        event->position = end_of(stream);
        return error;
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    return api_call([=] { return wait_for(event->position); });
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return api_call([=] { return poll(event->position); });
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    return api_call([=] {
        if (!start->time || !end->time || (start->flags | end->flags) & cudaEventDisableTiming)
            return cudaErrorInvalidResourceHandle;
        if (!reached(start->position) || !reached(end->position))
            return cudaErrorNotReady;
        *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
        return cudaSuccess;
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode)
{
    return api_call([=] {
        check_stream(stream);
        if (stream->capture)
            return cudaErrorIllegalState;
        stream->capture = new CUgraph_st{{}, stream->device};
        stream->capture_mode = mode;
        stream->capturer = std::this_thread::get_id();
        return cudaSuccess;
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    return api_call([=] {
        check_stream(stream);
        if (!stream->capture)
            return cudaErrorIllegalState;
        std::unique_ptr<CUgraph_st> captured(stream->capture);
        stream->capture = nullptr;
        *graph = captured->spoilt ? nullptr : captured.release();
        return *graph ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
    });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long)
{
    return api_call([=] {
        if (allocation_fails())
            return cudaErrorMemoryAllocation;
        *executable = new CUgraphExec_st{*graph};
        return cudaSuccess;
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    return api_call([=] {
        check_stream(stream);
        require(executable->graph.device == stream->device, "a graph is launched on another GPU");
        if (graph_is_idle())
            return cudaSuccess;
        for (const Work &work : executable->graph.work)
            if (cudaError_t error = submit(stream, work))
                return error;
        return cudaSuccess;
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    return destroy(graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    return destroy(executable);
}
