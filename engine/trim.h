/* engine/trim.h: runs a transformer without the padding at the end of its texts, where
 * engine/passes/tokens.h proves that the outputs allow it. */
#pragma once
#include "engine/model.h"

/* Whether runs of this binding could have padding to skip. */
bool trim_is_possible(const struct binding *binding);

enum trim_result { TRIM_DECLINED, TRIM_RAN, TRIM_FAILED };
/* For such a binding. If it declines, the caller runs the whole. */
enum trim_result trim_run(const struct binding *binding, struct worker *worker,
                          const struct run *run, struct error *err);

/* Appends the line for --inspect, unless the model is no transformer of texts. */
void trim_describe(const struct model *model, struct buffer *out);
