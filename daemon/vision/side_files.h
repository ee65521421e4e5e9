/* daemon/vision/side_files.h: finds the files that stand beside a model. */
#pragma once
#include <limits.h>

#include "base/error.h"

struct side_files {
    const char *model_path;
    const char *settings_path; /* where its inferd.json is, or would be */
    const char *repository;    /* NULL for a loose file */
    /* Optional. Hears of each path before it is looked at, whether or not a file is there. */
    void (*watch)(void *context, const char *path);
    void *context;
};

/* <stem>.labels.txt, or labels.txt where the folder is the model's own. */
bool side_files_find_labels(const struct side_files *files, char path[PATH_MAX]);
/* A file of Hugging Face's: beside the model, beside its versions, or above a folder called onnx.
 */
bool side_files_find(const struct side_files *files, const char *name, char path[PATH_MAX]);
/* Clients get to read a label file, so a link may lead only where one to weights may. */
bool side_files_check_link(const struct side_files *files, const char *path, struct error *err);
