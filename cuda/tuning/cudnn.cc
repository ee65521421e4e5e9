/* cuDNN's precompiled engines, through its graph interface. */
#include "cuda/tuning/candidate.h"

#if __has_include(<cudnn_version.h>)
#include <cudnn_version.h>
#endif

#if CUDNN_VERSION >= 90800 /* the first that plans for a GPU from its description */
#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "cuda/tuning/cudnn_api.h"

using namespace cudnn_api;

namespace
{

constexpr int GUESSES = 4, CONFIGURATIONS_READ = 64; /* TF32 engines fill the first two dozen */
constexpr auto DESCRIPTOR = CUDNN_TYPE_BACKEND_DESCRIPTOR;
constexpr cudnnDataType_t SUM_TYPE = CUDNN_DATA_FLOAT;
enum tensor_id : int64_t { X = 1, WEIGHTS, Y, RESIDUAL, BIAS, FIRST_VIRTUAL };

/* Only one thread at a time may use a handle. */
struct session {
    std::mutex lock;
    cudnnHandle_t handle = nullptr;
};

bool open_session(session &gpu)
{
    if (!gpu.handle && api().cudnnCreate(&gpu.handle))
        gpu.handle = nullptr;
    return gpu.handle;
}

session &session_of(const cuda_device *device)
{
    static std::mutex lock;
    static std::map<int, session> sessions;
    std::lock_guard guard(lock);
    return sessions[device->ordinal];
}

/* The padding after the image. Engines prefer it to equal that before, where either would do. */
int64_t padding_after(const layer_axis &axis, int kernel)
{
    int64_t reach = (axis.out - 1L) * axis.stride + (kernel - 1L) * axis.dilation + 1;
    int64_t least = reach - axis.in - axis.before;
    return axis.before >= least && axis.before < least + axis.stride ? axis.before
                                                                     : std::max<int64_t>(least, 0);
}

/* Convolution, residual, bias, ReLU: in any other order, or with a bias of another type, only the
 * engines that compile at run time take the graph. */
class graph_writer
{
    const tuning_task &task;
    const layer &l = task.shape;
    descriptors &pool;
    std::vector<descriptor> operations;

    /* Channels last, in cuDNN's order of sizes. */
    descriptor tensor(int64_t id, std::array<int64_t, 4> sizes, int64_t pixel_stride)
    {
        bool is_virtual = id >= FIRST_VIRTUAL;
        cudnnDataType_t type = l.type == DTYPE_F16 && !is_virtual ? CUDNN_DATA_HALF : SUM_TYPE;
        int64_t strides[] = {sizes[2] * sizes[3] * pixel_stride, 1, sizes[3] * pixel_stride,
                             pixel_stride};
        int64_t alignment = CHUNK_BYTES;
        return pool.make(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                         {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type},
                          {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes.data(), 4},
                          {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides, 4},
                          {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id},
                          {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment},
                          {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, &is_virtual}});
    }

    descriptor output_like(int64_t id)
    {
        return tensor(id, {l.images, l.filter.filters, l.down.out, l.across.out},
                      id == Y ? (int64_t)l.y_stride : l.filter.filters);
    }

    descriptor next_result(bool is_last)
    {
        return output_like(is_last ? Y : FIRST_VIRTUAL + (int64_t)operations.size());
    }

    descriptor convolve(bool is_last)
    {
        const filter_shape &f = l.filter;
        const int64_t axes = 2, channels = (int64_t)f.depth * f.groups;
        const int64_t strides[] = {l.down.stride, l.across.stride};
        const int64_t dilations[] = {l.down.dilation, l.across.dilation};
        const int64_t before[] = {l.down.before, l.across.before};
        const int64_t after[] = {padding_after(l.down, f.height), padding_after(l.across, f.width)};
        const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
        const float one = 1, zero = 0;
        descriptor window =
            pool.make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &SUM_TYPE},
                       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode},
                       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, &axes},
                       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, before, 2},
                       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, after, 2},
                       {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilations, 2},
                       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, strides, 2}});
        descriptor x = tensor(X, {l.images, channels, l.down.in, l.across.in}, channels);
        descriptor weights = tensor(WEIGHTS, {f.filters, f.depth, f.height, f.width}, f.depth);
        descriptor y = next_result(is_last);
        operations.push_back(
            pool.make(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                      {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, DESCRIPTOR, &x},
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, DESCRIPTOR, &weights},
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, DESCRIPTOR, &y},
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, DESCRIPTOR, &window},
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, &one},
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, &zero}}));
        return y;
    }

    descriptor pointwise(cudnnPointwiseMode_t mode, descriptor x, descriptor other, bool is_last)
    {
        descriptor function =
            pool.make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
                      {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, &mode},
                       {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, &SUM_TYPE}});
        descriptor y = next_result(is_last);
        operations.push_back(
            pool.make(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                      {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, DESCRIPTOR, &function},
                       {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, DESCRIPTOR, &x},
                       {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, DESCRIPTOR, other ? &other : nullptr},
                       {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, DESCRIPTOR, &y}}));
        return y;
    }

  public:
    graph_writer(const tuning_task &given, descriptors &owner) : task(given), pool(owner)
    {
    }

    descriptor write(const cudnnHandle_t *handle)
    {
        bool has_relu = is_relu(l.activation);
        int left = task.has_residual + task.has_bias + has_relu;
        descriptor y = convolve(left == 0);
        if (task.has_residual)
            y = pointwise(CUDNN_POINTWISE_ADD, y, output_like(RESIDUAL), --left == 0);
        if (task.has_bias)
            y = pointwise(CUDNN_POINTWISE_ADD, y,
                          tensor(BIAS, {1, l.filter.filters, 1, 1}, l.filter.filters), --left == 0);
        if (has_relu)
            pointwise(CUDNN_POINTWISE_RELU_FWD, y, nullptr, true);
        return pool.make(
            CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
            {{CUDNN_ATTR_OPERATIONGRAPH_OPS, DESCRIPTOR, operations.data(), operations.size()},
             {HANDLE_OF_GRAPH, CUDNN_TYPE_HANDLE, handle}});
    }
};

/* An engine for tensor cores would compute f32 data as TF32. */
bool is_allowed(cudnnBackendNumericalNote_t note, enum precision precision)
{
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision != PRECISION_FP32);
}

bool is_acceptable(descriptor configuration, enum precision precision)
{
    descriptors pool;
    descriptor engine = pool.blank(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    pool.get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, DESCRIPTOR, &engine);
    std::vector<cudnnBackendNumericalNote_t> numerics(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    numerics.resize(pool.get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                             numerics.data(), numerics.size()));
    std::vector<cudnnBackendBehaviorNote_t> habits(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    habits.resize(pool.get(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                           habits.data(), habits.size()));
    return !pool.status && std::all_of(numerics.begin(), numerics.end(), [=](auto note) {
        return is_allowed(note, precision);
    }) && !std::count(habits.begin(), habits.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

class convolution : public candidate
{
    session &gpu;
    descriptors pool;
    descriptor plan = nullptr;
    int64_t bytes = 0;

    /* Best first. */
    std::vector<descriptor> guess(descriptor graph, const descriptor *profile)
    {
        const cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
        descriptor heuristics =
            pool.make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                      {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, DESCRIPTOR, &graph},
                       {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode},
                       {CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, DESCRIPTOR, profile}});
        std::vector<descriptor> found(CONFIGURATIONS_READ);
        for (descriptor &configuration : found)
            configuration = pool.blank(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
        found.resize(pool.get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, DESCRIPTOR, found.data(),
                              found.size()));
        return found;
    }

  public:
    explicit convolution(const cuda_device *device) : gpu(session_of(device))
    {
    }

    bool prepare(const tuning_task &task, const char *device_profile, int rank)
    {
        std::lock_guard guard(gpu.lock);
        descriptor described = nullptr;
        if (device_profile)
            described = pool.make(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR,
                                  {{CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                    device_profile, strlen(device_profile) + 1}});
        else if (!open_session(gpu))
            return false;
        const cudnnHandle_t *handle = device_profile ? nullptr : &gpu.handle;
        const descriptor *profile = device_profile ? &described : nullptr;

        for (descriptor configuration : guess(graph_writer(task, pool).write(handle), profile)) {
            if (!is_acceptable(configuration, task.precision) || rank-- > 0)
                continue;
            plan = pool.make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                             {{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, DESCRIPTOR, &configuration},
                              {HANDLE_OF_PLAN, CUDNN_TYPE_HANDLE, handle},
                              {CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, DESCRIPTOR, profile}});
            return pool.get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                            &bytes) &&
                   (size_t)bytes <= LIBRARY_WORKSPACE_BYTES;
        }
        return false;
    }

    size_t workspace_bytes() const override
    {
        return bytes;
    }

    bool launch(const layer &l, void *workspace, cudaStream_t stream, error *err) const override
    {
        std::vector<int64_t> ids;
        std::vector<const void *> addresses;
        const std::pair<int64_t, const void *> tensors[] = {
            {X, l.x}, {WEIGHTS, l.weights}, {Y, l.y}, {RESIDUAL, l.residual}, {BIAS, l.bias}};
        for (const auto &[id, address] : tensors) {
            if (address) {
                ids.push_back(id);
                addresses.push_back(address);
            }
        }
        descriptors call;
        descriptor operands = call.make(
            CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
            {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.data(), ids.size()},
             {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(),
              addresses.size()},
             {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace}});

        std::lock_guard guard(gpu.lock);
        cudnnStatus_t status = call.status ? call.status : api().cudnnSetStream(gpu.handle, stream);
        if (!status)
            status = api().cudnnBackendExecute(gpu.handle, plan, operands);
        return !status ||
               error_set(err, ERROR_INTERNAL, "cuDNN: %s", api().cudnnGetErrorString(status));
    }
};

} // namespace

size_t cudnn_version()
{
    return api().is_complete ? api().cudnnGetVersion() : 0;
}

std::vector<offer> cudnn_offers(const tuning_task &task, const char *device_profile)
{
    const layer &l = task.shape;
    std::vector<offer> offers;
    if (!cudnn_version() || !suits_libraries(l) ||
        (l.activation.kind != UNARY_NONE && !is_relu(l.activation)))
        return offers;
    for (int rank = 0; rank < GUESSES; rank++)
        offers.push_back({"cudnn-" + std::to_string(rank), [&task, device_profile, rank] {
                              auto made = std::make_unique<convolution>(task.device);
                              bool is_planned = made->prepare(task, device_profile, rank);
                              return is_planned ? std::move(made) : nullptr;
                          }});
    return offers;
}

#else

size_t cudnn_version()
{
    return 0;
}

std::vector<offer> cudnn_offers(const tuning_task &, const char *)
{
    return {};
}

#endif
