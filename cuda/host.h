/* cuda/host.h: the functions behind the module's table, which engine/device/module.h describes. */
#pragma once
#include "cuda/op.h"

extern "C" {
#include "engine/device/module.h"
}

bool device_count(int *count, error *err);
cuda_device *device_open(int ordinal, const cuda_hooks *hooks, cuda_memory *memory, error *err);
void device_close(cuda_device *device);
bool device_enter(const cuda_device *device, error *err);
size_t device_footprint(size_t size_bytes);
void *pinned_alloc(size_t size_bytes, error *err);
void pinned_free(void *memory);
/* For a call that releases something: only a poisoned context is worth noting. */
void cuda_check_release(cudaError_t status);

cuda_queue *queue_new(error *err);
void queue_free(cuda_queue *queue);
cudaStream_t queue_stream(cuda_queue *queue);
bool queue_upload(cuda_queue *queue, void *to, const void *from, size_t size_bytes, error *err);
bool queue_download(cuda_queue *queue, void *to, const void *from, size_t size_bytes, error *err);
bool queue_zero(cuda_queue *queue, void *memory, size_t size_bytes, error *err);
bool queue_convert(cuda_queue *queue, const tensor *to, const tensor *from, error *err);
bool queue_wait(cuda_queue *queue, error *err);
cuda_graph *queue_capture(cuda_queue *queue, bool (*enqueue)(void *context, error *err),
                          void *context, error *err);
bool queue_replay(cuda_queue *queue, cuda_graph *graph, error *err);
void captured_free(cuda_graph *graph);
