/* daemon/util/proto_json.h: reads protobuf's JSON form, which cannot be done without the schema. */
#pragma once
#include "base/region.h"
#include "daemon/util/proto_schema.h"

/* The tree is still to be checked. It lies in `memory`, and borrows `source` for its path. */
struct proto_field *proto_json_parse(const char *text, const char *source,
                                     const struct proto_rule *rules, struct region *memory,
                                     struct error *err);
