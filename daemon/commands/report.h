/* daemon/commands/report.h: what the reports of --inspect and --profile share. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

/* "1.5 MiB": see shape_text. */
struct size_text {
    char text[32];
};
struct size_text size_text(size_t size_bytes);

/* Writes to standard output. Names come from the model file, so control characters are masked. */
bool report_write(const struct buffer *report, struct error *err);
