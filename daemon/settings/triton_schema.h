/* daemon/settings/triton_schema.h: the fields of Triton's ModelConfig. What we never read is named,
 * but may hold anything. */
#pragma once
#include "daemon/util/proto_schema.h"

enum { TRITON_KIND_AUTO, TRITON_KIND_GPU, TRITON_KIND_CPU };
enum { TRITON_TIMEOUT_REJECT, TRITON_TIMEOUT_DELAY };

extern const struct proto_rule TRITON_CONFIG_RULES[];
