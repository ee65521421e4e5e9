/* daemon/vision/tflite_notes.h: what a TFLite file says beside its graph: how its inputs and
 * outputs are quantised, and its metadata, with the labels in the ZIP archive at its end. */
#pragma once
#include "daemon/vision/labels.h"
#include "daemon/vision/wishes.h"
#include "engine/import/tflite/flatbuffer.h"
#include "engine/meaning.h"

/* It borrows the bytes and points into itself, so it must stay where it is. */
struct tflite_notes {
    struct flat_file file, metadata_file;
    struct flat_table subgraph, metadata; /* the latter is that subgraph's, and may be absent */
};

void tflite_notes_open(struct tflite_notes *notes, const uint8_t *bytes, size_t size_bytes);

/* Each leaves alone what the file does not speak of. */
void tflite_notes_read_quantization(struct tflite_notes *notes, bool is_output, size_t port,
                                    struct meaning *meaning);
bool tflite_notes_read_normalization(struct tflite_notes *notes, size_t input,
                                     struct wishes *wishes, struct error *err);
/* The labels of the first output that has any. */
bool tflite_notes_read_labels(struct tflite_notes *notes, struct labels *labels,
                              struct region *memory, struct error *err);
