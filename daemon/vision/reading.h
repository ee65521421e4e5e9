/* daemon/vision/reading.h: from the outputs for one image to its classes or its boxes. */
#pragma once
#include "daemon/vision/head.h"

struct reading {
    const struct head *head;
    struct tensor outputs[SSD_OUTPUTS]; /* those that the head names */
    const struct image_recipe *recipe;
    struct image_placement placement;
    struct question question;
};

/* How many findings the work needs room for. */
size_t reading_room(const struct reading *reading);
/* `findings->items` has that room. It fails where the numbers are not what the head expects. */
bool reading_find(const struct reading *reading, struct findings *findings, struct error *err);
