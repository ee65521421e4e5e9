/* daemon/util/sample.h: a made-up request to a model, bound and ready to run. */
#pragma once
#include "engine/model.h"

struct sample {
    const struct model_info *info;
    struct tensor *inputs;
    struct binding *binding;
};

/* Takes `shapes` as --shape gives them. `sample` starts as {0}, and needs clearing, before the
 * model is freed, even if this fails. */
bool sample_init(struct sample *sample, struct model *model, const char *const *shapes,
                 size_t n_shapes, struct error *err);
/* The same for a sample that is only bound, and never run: its large inputs are zeros that are not
 * touched, and so take no memory. `shapes` has a valid one for each input, in the model's order, or
 * is NULL for the model's own. */
bool sample_init_unfilled(struct sample *sample, struct model *model, const struct shape *shapes,
                          struct error *err);
void sample_clear(struct sample *sample);

/* Appends "image [1,3,224,224], mask [1,7]". */
void sample_describe(const struct sample *sample, struct buffer *out);
