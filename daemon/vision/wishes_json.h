/* daemon/vision/wishes_json.h: reads the "image" setting of an inferd.json. */
#pragma once
#include "daemon/util/json_file.h"
#include "daemon/vision/wishes.h"

/* Overwrites what the setting names. The wishes then borrow from its file. */
bool wishes_json_apply(struct json_spot setting, struct wishes *wishes, struct error *err);
