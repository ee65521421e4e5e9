#include "engine/passes/passes.h"

bool passes_run(struct graph *graph, const struct kernels *kernels, struct allowance *allowance,
                unsigned skipped)
{
    static const struct {
        void (*visit)(struct graph *graph, struct node *node, void *context);
        enum pass pass;
        bool keeps_quantized; /* in the folding before it: integer nodes want integer weights */
    } sequence[] = {
        {simplify_visit, PASS_SIMPLIFY, true},
        {idioms_visit, PASS_SIMPLIFY, true},
        {layout_visit, PASS_LAYOUT, true},
        {idioms_visit, PASS_SIMPLIFY, true}, /* for what has just come to lie along the last axis */
        {sink_dequantize_visit, PASS_QUANTIZE, true},
        {quantize_visit, PASS_QUANTIZE, true},
        {fuse_visit, PASS_FUSE, false},
    };
    bool folds = !(skipped & PASS_FOLD);
    for (size_t i = 0; i < COUNT_OF(sequence); i++) {
        if (skipped & sequence[i].pass)
            continue;
        if ((folds && !fold_constants(graph, kernels, allowance, sequence[i].keeps_quantized)) ||
            !graph_sweep(graph, sequence[i].visit, allowance))
            return false;
    }
    if (!(folds ? fold_constants(graph, kernels, allowance, false)
                : graph_sweep(graph, NULL, NULL)))
        return false;
    return skipped & PASS_CHAIN || chain_layers(graph, kernels);
}
