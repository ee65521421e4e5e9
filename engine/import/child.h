/* engine/import/child.h: how both formats build the child graph of a branch or a loop's body. */
#pragma once
#include "engine/ir/graph.h"

/* An input that stands for a value of the parent. Sizes of -1 may vary. */
struct value *child_add_input(struct graph *child, const struct value *outer,
                              const struct shape *shape);
/* Does nothing once the child has failed, so `results` may then be NULL. */
void child_add_results(struct graph *child, struct value *const *results, size_t count);
/* Frees a child's contents early, for another attempt. A failure is the parent's. */
void child_discard(struct graph *parent, struct graph *child);

/* Widens the shape of a loop's carried input until it allows the one that the body gives it too.
 * Returns whether it had to. */
bool child_widen_shape(struct shape *shape, const struct shape *given);
/* Lets every size vary. */
void child_hide_sizes(struct shape *shape);
