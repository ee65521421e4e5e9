/* engine/ir/evaluate.h: runs single nodes on the calling thread, while compiling or binding. */
#pragma once
#include "engine/ir/graph.h"

/* Start with the kernels set and the rest zero. */
struct evaluator {
    const struct kernels *kernels;
    struct parallel serial;
    void *scratch;
};

void evaluator_clear(struct evaluator *evaluator);

/* `operands` holds the node's inputs, then its outputs, with their data. */
bool evaluator_run(struct evaluator *evaluator, const struct node *node,
                   const struct tensor *operands, struct error *err);

/* What that would take: its operations plus the bytes that it moves, and its workspace. */
double evaluator_work(const struct node *node, const struct step *step);
size_t evaluator_workspace_bytes(const struct node *node, const struct step *step);

/* A step for such operands, without the means to run it. */
struct step node_step(const struct node *node, const struct tensor *operands,
                      const struct kernels *kernels);
bool step_outputs_are_empty(const struct step *step);
