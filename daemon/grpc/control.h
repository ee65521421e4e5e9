/* daemon/grpc/control.h: the methods of the model repository and of shared memory. */
#pragma once
#include "daemon/grpc/job.h"

void grpc_index(struct job *job);
void grpc_load(struct job *job);
void grpc_unload(struct job *job);

void grpc_shm_status(struct job *job);
void grpc_shm_register(struct job *job);
void grpc_shm_unregister(struct job *job);

/* There is no CUDA shared memory, but perf_analyzer clears it before it starts. */
void grpc_cuda_status(struct job *job);
void grpc_cuda_register(struct job *job);
void grpc_cuda_unregister(struct job *job);
