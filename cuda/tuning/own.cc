/* Our own tiles and splits as candidates, since default_method() only estimates. */
#include "cuda/tuning/candidate.h"

namespace
{

class own_kernel : public candidate
{
    method how;
    size_t bytes;

  public:
    own_kernel(const layer &l, const method &chosen)
        : how(chosen), bytes(method_workspace_bytes(l, chosen))
    {
    }

    size_t workspace_bytes() const override
    {
        return bytes;
    }

    bool launch(const layer &l, void *workspace, cudaStream_t stream, error *err) const override
    {
        return cuda_check(method_launch(l, how, workspace, stream), "launching a convolution", err);
    }
};

offer offer_of(const tuning_task &task, const method &how)
{
    char name[48];
    snprintf(name, sizeof name, "own-%dx%d-split%d", TILE_SIZES[how.tile].pixels,
             TILE_SIZES[how.tile].filters, how.splits);
    return {name, [&task, how] { return std::make_unique<own_kernel>(task.shape, how); }};
}

} // namespace

std::vector<offer> own_offers(const tuning_task &task)
{
    method usual = default_method(task.shape, task.precision, task.device);
    std::vector<offer> offers = {offer_of(task, usual)};
    for (int i = 0; i < tiles_available(usual.math); i++) {
        auto tile = (gemm_tile)i;
        for (int splits = most_splits(task.shape, tile, task.device); splits > 0; splits /= 2)
            if (tile != usual.tile || splits != usual.splits)
                offers.push_back(offer_of(task, {method::GEMM, usual.math, tile, splits}));
    }
    return offers;
}

offer plain_offer(const tuning_task &task)
{
    return {"the plain kernel", offer_of(task, {}).build};
}
