/* daemon/vision/ultralytics.h: what the exporter of Ultralytics' YOLO notes in an ONNX file. */
#pragma once
#include "daemon/vision/labels.h"
#include "daemon/vision/wishes.h"

/* The values of the file's metadata_props, each NULL if it is absent. Start from {0}. */
struct ultralytics_notes {
    char *author, *description, *task, *imgsz, *names;
};

/* Steps over the graph without reading it. Leaves no notes if another program wrote the file. */
bool ultralytics_read(const char *path, struct ultralytics_notes *notes, struct region *memory,
                      struct error *err);
bool ultralytics_read_labels(const struct ultralytics_notes *notes, struct labels *labels,
                             struct region *memory, struct error *err);
/* Leaves the wishes alone unless the notes tell how the model's images are prepared. */
void ultralytics_wish(const struct ultralytics_notes *notes, struct wishes *wishes);
