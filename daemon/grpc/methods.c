#include "daemon/grpc/methods.h"

#include <string.h>

#include "daemon/grpc/control.h"
#include "daemon/grpc/infer.h"
#include "daemon/grpc/status.h"

#define INFERENCE "/inference.GRPCInferenceService/"
#define HEALTH "/grpc.health.v1.Health/"
#define TAKES(message) &oip__##message##__descriptor

/* clang-format off */
static const struct method methods[] = {
    {INFERENCE "ModelInfer", NULL, grpc_infer, .right = RIGHT_USE},
    {INFERENCE "ModelStreamInfer", NULL, grpc_infer, RIGHT_USE, .takes_many = true},

    {HEALTH "Check", TAKES(subject), grpc_health_check, .right = RIGHT_NONE},
    {HEALTH "Watch", TAKES(subject), grpc_health_watch, .right = RIGHT_NONE},
    {INFERENCE "ServerLive", TAKES(empty), grpc_server_live, .right = RIGHT_NONE},
    {INFERENCE "ServerReady", TAKES(empty), grpc_server_ready, .right = RIGHT_NONE},
    {INFERENCE "ServerMetadata", TAKES(empty), grpc_server_metadata, .right = RIGHT_USE},
    {INFERENCE "ModelReady", TAKES(subject), grpc_model_ready, .right = RIGHT_USE},
    {INFERENCE "ModelMetadata", TAKES(subject), grpc_model_metadata, .right = RIGHT_USE},
    {INFERENCE "ModelConfig", TAKES(subject), grpc_model_config, .right = RIGHT_USE},
    {INFERENCE "ModelStatistics", TAKES(subject), grpc_statistics, RIGHT_USE, .is_slow = true},

    {INFERENCE "RepositoryIndex", TAKES(index_request), grpc_index, RIGHT_USE, .is_slow = true},
    {INFERENCE "RepositoryModelLoad", TAKES(change_request), grpc_load, .right = RIGHT_MANAGE},
    {INFERENCE "RepositoryModelUnload", TAKES(change_request), grpc_unload, .right = RIGHT_MANAGE},

    {INFERENCE "SystemSharedMemoryStatus", TAKES(subject), grpc_shm_status, .right = RIGHT_USE},
    {INFERENCE "SystemSharedMemoryRegister", TAKES(region), grpc_shm_register, RIGHT_MANAGE,
     .is_slow = true},
    {INFERENCE "SystemSharedMemoryUnregister", TAKES(subject), grpc_shm_unregister, RIGHT_MANAGE,
     .is_slow = true},
    {INFERENCE "CudaSharedMemoryStatus", TAKES(subject), grpc_cuda_status, .right = RIGHT_USE},
    {INFERENCE "CudaSharedMemoryRegister", TAKES(empty), grpc_cuda_register, .right = RIGHT_USE},
    {INFERENCE "CudaSharedMemoryUnregister", TAKES(empty), grpc_cuda_unregister, .right = RIGHT_USE},
};
/* clang-format on */

const struct method *methods_find(const char *path)
{
    for (const struct method *method = methods; method < methods + COUNT_OF(methods); method++)
        if (strcmp(method->path, path) == 0)
            return method;
    return NULL;
}
