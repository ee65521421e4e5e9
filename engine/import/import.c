#include "engine/import/import.h"

#include <string.h>

/* Files that people mistake for a model, known by how they start. */
static const struct {
    const char *start, *verdict;
} mistakes[] = {
    {"version https://git-lfs", "a Git LFS pointer; run \"git lfs pull\" to get the model"},
    {"<!DOCTYPE", "a web page; download the raw file"},
    {"<!doctype", "a web page; download the raw file"},
    {"<html", "a web page; download the raw file"},
    {"PK\3\4", "a ZIP archive or a PyTorch checkpoint; unpack it, or export it to ONNX"},
    {"\x1f\x8b", "compressed with gzip; unpack it"},
    {"\x89HDF", "a Keras HDF5 file; convert it to TFLite or ONNX"},
    {"GGUF", "in GGUF format; export the model to ONNX"},
};

struct graph *import_model(const uint8_t *bytes, size_t size, const struct import_origin *origin,
                           struct error *err)
{
    if (size >= 8 && memcmp(bytes + 4, "TFL3", 4) == 0)
        return tflite_import(bytes, size, err);

    const char *verdict = size ? NULL : "empty";
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        size_t length = strlen(mistakes[i].start);
        if (size >= length && memcmp(bytes, mistakes[i].start, length) == 0)
            verdict = mistakes[i].verdict;
    }
    if (verdict) {
        error_set(err, ERROR_INVALID, "not an ONNX or TFLite model: the file is %s", verdict);
        return NULL;
    }
    return onnx_import(bytes, size, origin, err);
}
