/* engine/import/onnx/location.h: which file a model may read its external data from. */
#pragma once
#include <limits.h>

#include "engine/import/import.h"

/* Gives the path without links. It lies beneath the model's folder, the origin's root, or the
 * folder that the model's own file links into; or both files are blobs of one Hugging Face cache.
 */
bool onnx_locate(const struct import_origin *origin, const char *location, char real_path[PATH_MAX],
                 struct error *err);
/* Holds to that rule the real path of a file that was found in `folder`. */
bool onnx_check_link(const struct import_origin *origin, const char *folder, const char *real_path,
                     struct error *err);
