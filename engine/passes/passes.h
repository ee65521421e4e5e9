/* engine/passes/passes.h: rewrites that make a graph faster. It is right without any of them,
 * though quantised results are bit-exact only with PASS_QUANTIZE. */
#pragma once
#include "engine/ir/allowance.h"

enum pass {
    PASS_FOLD = 1 << 0,     /* computes what depends only on constants */
    PASS_SIMPLIFY = 1 << 1, /* turns the ways that exporters spell a function into one node */
    PASS_LAYOUT = 1 << 2,   /* sinks transposes until they cancel */
    PASS_QUANTIZE = 1 << 3, /* makes integer nodes of Dequantize, operator, Quantize */
    PASS_FUSE = 1 << 4,     /* moves padding, scales, bias, residual and activation into Conv */
    PASS_CHAIN = 1 << 5,    /* joins layers that the CPU runs strip by strip, within its cache */
    PASS_ALL = (1 << 6) - 1,
    /* These come last, and make operators that only the CPU runs. A GPU skips them. */
    PASS_CPU_ONLY = PASS_CHAIN,
};

/* Every sweep also removes dead code. On failure, see graph->error. */
bool passes_run(struct graph *graph, const struct kernels *kernels, struct allowance *allowance,
                unsigned skipped);

/* The passes themselves. Each looks back from the node that it visits. A visit's context is the
 * allowance. */
bool fold_constants(struct graph *graph, const struct kernels *kernels, struct allowance *allowance,
                    bool keeps_quantized);
bool chain_layers(struct graph *graph, const struct kernels *kernels);
void simplify_visit(struct graph *graph, struct node *node, void *context);
void idioms_visit(struct graph *graph, struct node *node, void *context);
void layout_visit(struct graph *graph, struct node *node, void *context);
void sink_dequantize_visit(struct graph *graph, struct node *node, void *context);
void quantize_visit(struct graph *graph, struct node *node, void *context);
void fuse_visit(struct graph *graph, struct node *node, void *context);
