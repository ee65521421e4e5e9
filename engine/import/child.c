#include "engine/import/child.h"

struct value *child_add_input(struct graph *child, const struct value *outer,
                              const struct shape *shape)
{
    return graph_add_input(child, outer->name ? outer->name : "captured", outer->type.dtype, shape,
                           NULL);
}

void child_add_results(struct graph *child, struct value *const *results, size_t count)
{
    for (size_t i = 0; i < count && !graph_failed(child); i++)
        graph_add_output(child, results[i]->name ? results[i]->name : "result", results[i]);
}

void child_discard(struct graph *parent, struct graph *child)
{
    graph_free(graph_adopt(child, &parent->error));
}

bool child_widen_shape(struct shape *shape, const struct shape *given)
{
    struct shape before = *shape;
    if (shape->rank != given->rank)
        *shape = (struct shape){.rank = RANK_UNKNOWN};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != given->dims[axis])
            shape->dims[axis] = -1;
    return !shape_equal(&before, shape);
}

void child_hide_sizes(struct shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = -1;
}
