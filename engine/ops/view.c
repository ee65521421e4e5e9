#include "engine/ops/view.h"

#include "engine/ops/copy.h"

bool view_always(const struct step *step UNUSED)
{
    return true;
}

bool view_run(const struct step *step, struct error *err UNUSED)
{
    struct tensor from = step->in[0];
    from.shape = step->out->shape;
    if (from.data != step->out->data)
        copy_run(step, copy_between(step->out, &from, &from.shape));
    return true;
}

/* With as many blocks before the rows' axis on both sides, each request's part of a block stays in
 * one piece, and in its place. */
int view_row_axis(const struct node *node, const int *input_axes)
{
    const struct type *x = &node->inputs[0]->type, *y = &node->outputs[0]->type;
    int rows = input_axes[0];
    if (rows < 0 || x->dims[rows].symbol <= SYMBOL_NONE ||
        (node->n_inputs > 1 && node->inputs[1] && input_axes[1] >= 0))
        return ROWS_MIXED;
    for (int axis = 0; axis < y->rank; axis++)
        if (y->dims[axis].symbol == x->dims[rows].symbol &&
            dim_same(type_span(y, 0, axis), type_span(x, 0, rows)))
            return axis;
    return ROWS_MIXED;
}

void view_pass_elements(const struct inference *q)
{
    for (size_t i = 0; i < elements_capacity(q->out); i++)
        elements_set(q->out, i, type_element(q->in[0], i));
}

bool view_infer_same(const struct inference *q, struct error *err UNUSED)
{
    type_copy_dims(q->out, q->in[0]);
    view_pass_elements(q);
    return true;
}
