/* daemon/util/proto_text.h: reads protobuf's text format, whatever the schema. */
#pragma once
#include "base/region.h"
#include "daemon/util/proto_tree.h"

/* Lines end in "\n", as text_file_read gives them. The tree lies in `memory`, and borrows `path`.
 */
struct proto_field *proto_text_parse(const char *text, const char *path, struct region *memory,
                                     struct error *err);
