/* daemon/vision/classify.h: a classifier's share of reading.h. */
#pragma once
#include "daemon/vision/reading.h"

size_t classify_room(const struct reading *reading);
/* Gives each class its probability, in no order. */
bool classify_score(const struct reading *reading, struct findings *findings, struct error *err);
