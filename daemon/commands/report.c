#include "daemon/commands/report.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct size_text size_text(size_t size_bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double size = (double)size_bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    struct size_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, size, units[unit]);
    return out;
}

bool report_write(const struct buffer *report, struct error *err)
{
    if (report->failed)
        return error_no_memory(err);
    for (size_t i = 0; i < report->size; i++) {
        unsigned char c = (unsigned char)report->data[i];
        putchar(c < ' ' && c != '\n' ? '?' : c);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_set(err, ERROR_IO, "cannot write the report: %s", strerror(errno));
    return true;
}
