/* engine/ops/view.h: what the operators share whose output is their input's bytes. */
#pragma once
#include "engine/ops/operands.h"

bool view_always(const struct step *step);
/* Copies the bytes, for where the output cannot alias the input. */
bool view_run(const struct step *step, struct error *err);
int view_row_axis(const struct node *node, const int *input_axes);
/* Gives the output, whose shape is set, what is known of the elements of input 0. */
void view_pass_elements(const struct inference *q);
/* An `infer` that gives the output the shape of input 0, and those elements. */
bool view_infer_same(const struct inference *q, struct error *err);

#define VIEW_FUNCTIONS .run = view_run, .is_view = view_always, .row_axis = view_row_axis
