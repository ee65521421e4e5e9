/* cuBLASLt's best guesses, for dense layers and 1 x 1 convolutions without a stride.
 *
 * Its matrices are column-major, so it computes the transpose: filters by pixels. */
#include "cuda/tuning/candidate.h"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

#include <map>
#include <mutex>

#include "cuda/tuning/library.h"

namespace
{

constexpr int GUESSES = 4;

struct functions : function_table {
    using function_table::function_table;
    LIBRARY_FUNCTION(cublasLtCreate);
    LIBRARY_FUNCTION(cublasLtGetStatusName);
    LIBRARY_FUNCTION(cublasLtGetVersion);
    LIBRARY_FUNCTION(cublasLtMatmul);
    LIBRARY_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
    LIBRARY_FUNCTION(cublasLtMatmulDescCreate);
    LIBRARY_FUNCTION(cublasLtMatmulDescDestroy);
    LIBRARY_FUNCTION(cublasLtMatmulDescSetAttribute);
    LIBRARY_FUNCTION(cublasLtMatmulPreferenceCreate);
    LIBRARY_FUNCTION(cublasLtMatmulPreferenceDestroy);
    LIBRARY_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
    LIBRARY_FUNCTION(cublasLtMatrixLayoutCreate);
    LIBRARY_FUNCTION(cublasLtMatrixLayoutDestroy);
};

const functions &api()
{
    static const functions table("libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR));
    return table;
}

/* Null if it cannot be made. Threads may share a handle. */
cublasLtHandle_t handle_of(const cuda_device *device)
{
    static std::mutex lock;
    static std::map<int, cublasLtHandle_t> handles;
    std::lock_guard guard(lock);
    cublasLtHandle_t &handle = handles[device->ordinal];
    if (!handle && api().cublasLtCreate(&handle))
        handle = nullptr;
    return handle;
}

bool is_pointwise(const layer_axis &axis, int kernel)
{
    return kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.in == axis.out;
}

/* Its GELU is the tanh form. Gives 0 for an activation that it lacks. */
int epilogue_of(const tuning_task &task)
{
    const unary &function = task.shape.activation;
    int bias = task.has_bias ? CUBLASLT_EPILOGUE_BIAS : 0;
    if (function.kind == UNARY_NONE)
        return bias ? bias : CUBLASLT_EPILOGUE_DEFAULT;
    if (function.kind == UNARY_GELU_TANH)
        return CUBLASLT_EPILOGUE_GELU | bias;
    return is_relu(function) ? CUBLASLT_EPILOGUE_RELU | bias : 0;
}

class product : public candidate
{
    cublasLtHandle_t handle = nullptr;
    cublasLtMatmulDesc_t operation = nullptr;
    cublasLtMatrixLayout_t weights = nullptr, x = nullptr, residual = nullptr, y = nullptr;
    cublasLtMatmulHeuristicResult_t choice = {};
    mutable std::mutex lock; /* the bias's address is part of the operation */

    template <class T> cublasStatus_t set(cublasLtMatmulDescAttributes_t name, T value) const
    {
        return api().cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value);
    }

    bool describe(const tuning_task &task)
    {
        const layer &l = task.shape;
        cudaDataType type = l.type == DTYPE_F16 ? CUDA_R_16F : CUDA_R_32F;
        cublasComputeType_t sums =
            task.precision == PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
        int64_t filters = l.filter.filters, depth = l.filter.depth, y_stride = (int64_t)l.y_stride;
        size_t pixels = layer_pixels(l);
        auto create = api().cublasLtMatrixLayoutCreate;
        return !api().cublasLtMatmulDescCreate(&operation, sums, CUDA_R_32F) &&
               !set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T) &&
               !set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(task)) &&
               !create(&weights, type, depth, filters, depth) &&
               !create(&x, type, depth, pixels, depth) &&
               !create(&residual, type, filters, pixels, task.has_residual ? filters : y_stride) &&
               !create(&y, type, filters, pixels, y_stride);
    }

    bool choose(const tuning_task &task, int rank)
    {
        cublasLtMatmulPreference_t preference = nullptr;
        if (api().cublasLtMatmulPreferenceCreate(&preference))
            return false;
        auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
            return !api().cublasLtMatmulPreferenceSetAttribute(preference, name, &value,
                                                               sizeof value);
        };
        /* Splits must be summed in float, and in a fixed order. */
        bool is_asked =
            prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{LIBRARY_WORKSPACE_BYTES}) &&
            prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                   uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
        for (auto name : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
            is_asked = is_asked && prefer(name, uint32_t{CHUNK_BYTES});
        /* The heuristics read only this address's alignment. */
        if (task.has_bias)
            is_asked = is_asked && !set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{CHUNK_BYTES});

        cublasLtMatmulHeuristicResult_t guesses[GUESSES] = {};
        int count = 0;
        is_asked = is_asked &&
                   !api().cublasLtMatmulAlgoGetHeuristic(handle, operation, weights, x, residual, y,
                                                         preference, GUESSES, guesses, &count);
        api().cublasLtMatmulPreferenceDestroy(preference);
        choice = guesses[rank];
        return is_asked && rank < count && choice.state == CUBLAS_STATUS_SUCCESS;
    }

  public:
    bool prepare(const tuning_task &task, int rank)
    {
        handle = handle_of(task.device);
        return handle && describe(task) && choose(task, rank);
    }

    ~product() override
    {
        for (cublasLtMatrixLayout_t layout : {weights, x, residual, y})
            if (layout)
                api().cublasLtMatrixLayoutDestroy(layout);
        if (operation)
            api().cublasLtMatmulDescDestroy(operation);
    }

    size_t workspace_bytes() const override
    {
        return choice.workspaceSize;
    }

    bool launch(const layer &l, void *workspace, cudaStream_t stream, error *err) const override
    {
        std::lock_guard guard(lock);
        const float one = 1, of_residual = l.residual ? 1 : 0;
        cublasStatus_t status = set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, l.bias);
        /* An output that is the residual must share its descriptor too. */
        const void *addend = l.residual ? l.residual : l.y;
        if (!status)
            status = api().cublasLtMatmul(handle, operation, &one, l.weights, weights, l.x, x,
                                          &of_residual, addend, addend == l.y ? y : residual, l.y,
                                          y, &choice.algo, workspace, choice.workspaceSize, stream);
        return !status ||
               error_set(err, ERROR_INTERNAL, "cuBLASLt: %s", api().cublasLtGetStatusName(status));
    }
};

} // namespace

size_t cublaslt_version()
{
    return api().is_complete ? api().cublasLtGetVersion() : 0;
}

std::vector<offer> cublaslt_offers(const tuning_task &task)
{
    const layer &l = task.shape;
    std::vector<offer> offers;
    if (!cublaslt_version() || !suits_libraries(l) || l.filter.groups > 1 || !epilogue_of(task) ||
        !is_pointwise(l.down, l.filter.height) || !is_pointwise(l.across, l.filter.width))
        return offers;
    for (int rank = 0; rank < GUESSES; rank++)
        offers.push_back({"cublaslt-" + std::to_string(rank), [&task, rank] {
                              auto made = std::make_unique<product>();
                              return made->prepare(task, rank) ? std::move(made) : nullptr;
                          }});
    return offers;
}

#else

size_t cublaslt_version()
{
    return 0;
}

std::vector<offer> cublaslt_offers(const tuning_task &)
{
    return {};
}

#endif
