/* daemon/model/model_config.h: a version's completed configuration, as Triton's clients read it.
 * It tells how the version is really served, whichever file said so, or none. */
#pragma once
#include "daemon/model/version.h"

/* Both append, and leave lack of memory in `out->failed`. */

/* The body of GET /v2/models/M/config. */
void model_config_print_json(const struct version *version, struct buffer *out);
/* The fields of a binary ModelConfig, without a tag or a length before them. */
void model_config_encode(const struct version *version, struct buffer *out);
/* Above 0 if the first size of every tensor is a batch. */
int model_config_max_batch_size(const struct version *version);
