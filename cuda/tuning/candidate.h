/* cuda/tuning/candidate.h: a way to run one float layer, which has yet to prove itself. */
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cuda/matrix/layer.h"

/* The layer's addresses mean nothing here. */
struct tuning_task {
    layer shape;
    bool has_bias, has_residual;
    enum precision precision;
    const cuda_device *device;
    cudaStream_t stream;
};

/* The most that a library may ask for. */
constexpr size_t LIBRARY_WORKSPACE_BYTES = 32 << 20;

class candidate
{
  public:
    virtual ~candidate() = default;
    virtual size_t workspace_bytes() const = 0;
    /* For the task's layer, at addresses that are aligned to chunks. Threads may call it at once,
     * and the stream may be under capture. */
    virtual bool launch(const layer &l, void *workspace, cudaStream_t stream, error *err) const = 0;
};

struct offer {
    std::string name; /* one word, which means the same in the next process */
    /* Gives null if the library has no such thing for the task. The task must still exist. */
    std::function<std::unique_ptr<candidate>()> build;
};

/* Our own kernels, the default first. */
std::vector<offer> own_offers(const tuning_task &task);
/* The kernel that the others are checked against. */
offer plain_offer(const tuning_task &task);

/* A version is 0 where the library is missing, and it then offers nothing. */
size_t cublaslt_version();
std::vector<offer> cublaslt_offers(const tuning_task &task);
size_t cudnn_version();
/* Given cuDNN's JSON description of a GPU, it needs no real one, but cannot launch. */
std::vector<offer> cudnn_offers(const tuning_task &task, const char *device_profile = nullptr);

inline bool is_relu(const unary &function)
{
    return function.kind == UNARY_CLAMP && function.alpha == 0 && function.beta == INFINITY;
}

/* Whether the weights lie as libraries expect, and the layer is one that tensor cores can take. */
inline bool suits_libraries(const layer &l)
{
    int chunk = chunk_elements(l.type);
    return l.filter.depth % chunk == 0 && l.filter.filters % chunk == 0 && l.y_stride % chunk == 0;
}
