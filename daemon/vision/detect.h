/* daemon/vision/detect.h: a detector's share of reading.h. */
#pragma once
#include "daemon/vision/reading.h"

size_t detect_room(const struct reading *reading);
/* Gives the candidates that reach the threshold, in no order, and in the tensor's pixels. */
bool detect_gather(const struct reading *reading, float threshold, struct findings *findings,
                   struct error *err);
/* Of candidates in order, keeps up to `top` that overlap no better one of their class too much, and
 * that lie on the image. Takes their boxes to the original's pixels. */
void detect_select(const struct reading *reading, size_t top, struct findings *findings);
