/* cuda/module.cc: the module's entry point. */
#include <initializer_list>

#include "cuda/host.h"
#include "engine/device/build_id.h"

namespace
{

const cuda_op *find_op(const cuda_node *node)
{
    for (const cuda_op *const *ops : {cuda_matrix_ops, cuda_general_ops})
        for (const cuda_op *const *entry = ops; *entry; entry++)
            if (strcmp((*entry)->name, node->node->op->name) == 0 && (*entry)->supports(node))
                return *entry;
    return nullptr;
}

bool launch_step(const cuda_op *op, const cuda_step *step, error *err)
{
    return op->launch(step, err) && cuda_check(cudaGetLastError(), "launching a kernel", err);
}

const cuda_module table = {
    .build = BUILD_ID,
    .count_devices = device_count,
    .open = device_open,
    .close = device_close,
    .find_op = find_op,
    .enter = device_enter,
    .alloc = cuda_alloc,
    .free = cuda_free,
    .footprint = device_footprint,
    .alloc_pinned = pinned_alloc,
    .free_pinned = pinned_free,
    .queue_new = queue_new,
    .queue_free = queue_free,
    .stream = queue_stream,
    .upload = queue_upload,
    .download = queue_download,
    .zero = queue_zero,
    .convert = queue_convert,
    .launch = launch_step,
    .wait = queue_wait,
    .capture = queue_capture,
    .replay = queue_replay,
    .graph_free = captured_free,
};

} // namespace

extern "C" const cuda_module *inferd_cuda_module_v1(void)
{
    return &table;
}
