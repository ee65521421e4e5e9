/* Which of our kernels runs a layer when nothing has been measured, and how it is launched. */
#include <algorithm>

#include "cuda/matrix/layer.h"

namespace
{

constexpr size_t WORKSPACE_ALIGNMENT = 256;

bool is_chunk_aligned(const void *address)
{
    return (uintptr_t)address % CHUNK_BYTES == 0;
}

bool needs_unfolding(const layer &l)
{
    return l.filter.depth % chunk_elements(l.type) != 0;
}

size_t unfolded_bytes(const layer &l)
{
    if (!needs_unfolding(l))
        return 0;
    size_t rows = (size_t)l.images * l.down.in * l.across.out * l.filter.groups;
    return rows * (l.layout.row / chunk_elements(l.type)) * CHUNK_BYTES;
}

layer unfolded_layer(layer l, const void *unfolded)
{
    l.x = unfolded;
    l.filter.width = 1;
    l.filter.depth = (int)l.layout.row;
    l.across = {l.across.out, l.across.out, 1, 1, 0};
    return l;
}

bool fits_depthwise(const layer &l)
{
    int channels = depthwise_channels(l.type);
    return l.filter.depth == 1 && l.filter.groups == l.filter.filters && l.layout.filter == 1 &&
           l.layout.element == (size_t)l.filter.filters && l.filter.filters % channels == 0;
}

size_t tile_count(const layer &l, gemm_tile tile)
{
    return ceil_div(layer_pixels(l), TILE_SIZES[tile].pixels) * l.filter.groups *
           ceil_div(l.filter.filters / l.filter.groups, TILE_SIZES[tile].filters);
}

cudaError_t launch_kernels(const layer &l, const method &how, void *workspace, cudaStream_t stream)
{
    bool can_read = is_chunk_aligned(l.weights) &&
                    (is_chunk_aligned(l.x) || (how.kernel == method::GEMM && needs_unfolding(l)));
    if (how.kernel == method::PLAIN || !can_read)
        return launch_plain(l, stream);
    if (how.kernel == method::DEPTHWISE)
        return launch_depthwise(l, stream);
    if (!needs_unfolding(l))
        return launch_gemm(l, how, {}, workspace, stream);
    if (cudaError_t status = launch_unfold(l, workspace, stream))
        return status;
    char *rest = (char *)workspace + round_up(unfolded_bytes(l), WORKSPACE_ALIGNMENT);
    return launch_gemm(unfolded_layer(l, workspace), how, {}, rest, stream);
}

} // namespace

bool fits_gemm(const layer &l)
{
    bool has_whole_rows = l.layout.element == 1 && l.layout.row % chunk_elements(l.type) == 0;
    return has_whole_rows && l.down.in > 0 && l.across.in > 0 && unfolded_bytes(l) <= INT32_MAX &&
           l.filter.filters * l.layout.filter <= INT32_MAX;
}

arithmetic arithmetic_for(enum dtype type, enum precision precision, const cuda_device *device)
{
    if (type != DTYPE_F32)
        return type == DTYPE_F16 ? arithmetic::FP16 : arithmetic::INT8;
    return precision == PRECISION_TF32 && device->capability >= 80 ? arithmetic::TF32
                                                                   : arithmetic::FP32;
}

int tiles_available(arithmetic math)
{
    return math == arithmetic::FP16 || math == arithmetic::TF32 ? GEMM_TILES : TILE_128X128;
}

/* The largest that keeps every multiprocessor busy, and is not mostly padding. */
gemm_tile default_tile(const layer &l, size_t copies, arithmetic math, const cuda_device *device)
{
    size_t filters = l.filter.filters / l.filter.groups;
    for (int i = tiles_available(math) - 1; i > TILE_64X64; i--) {
        bool is_wasteful = round_up(filters, TILE_SIZES[i].filters) * 4 > round_up(filters, 64) * 5;
        if (!is_wasteful && layer_pixels(l) > 64 &&
            copies * tile_count(l, (gemm_tile)i) >= (size_t)device->n_multiprocessors)
            return (gemm_tile)i;
    }
    return TILE_64X64;
}

/* Splitting costs a second kernel, so it is for layers that would leave multiprocessors idle. */
int most_splits(const layer &l, gemm_tile tile, const cuda_device *device)
{
    constexpr size_t FEWEST_CHUNKS = 32, MOST = 16;
    if (l.type == DTYPE_I8 || l.filter.groups > 1)
        return 1;
    size_t by_depth = l.layout.filter / chunk_elements(l.type) / FEWEST_CHUNKS;
    size_t by_room = 2 * device->n_multiprocessors / std::max<size_t>(tile_count(l, tile), 1);
    return (int)std::clamp<size_t>(std::min(by_depth, by_room), 1, MOST);
}

method default_method(const layer &l, enum precision precision, const cuda_device *device)
{
    arithmetic math = arithmetic_for(l.type, precision, device);
    if (device->uses_tensor_cores && fits_depthwise(l))
        return {method::DEPTHWISE, math, TILE_64X64, 1};
    if (!device->uses_tensor_cores || !fits_gemm(l))
        return {method::PLAIN, math, TILE_64X64, 1};
    gemm_tile tile = default_tile(l, 1, math, device);
    int splits = most_splits(l, tile, device);
    return {method::GEMM, math, tile, splits >= 4 ? splits : 1};
}

size_t method_workspace_bytes(const layer &l, const method &how)
{
    if (how.kernel != method::GEMM)
        return 0;
    return round_up(unfolded_bytes(l), WORKSPACE_ALIGNMENT) + partial_sums_bytes(l, how.splits);
}

cudaError_t method_launch(const layer &l, const method &how, void *workspace, cudaStream_t stream)
{
    cudaError_t status = launch_kernels(l, how, workspace, stream);
    return status ? status : launch_rare_activation(l, stream);
}
