#include "engine/ops/view.h"

const struct op op_identity = {
    .name = "Identity",
    .min_inputs = 1,
    .max_inputs = 1,
    .traits = OP_ELEMENTWISE | OP_MOVES_ELEMENTS,
    .infer = view_infer_same,
    .run = view_run,
    .is_view = view_always,
};
