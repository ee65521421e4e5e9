#include "daemon/monitor/metrics_text.h"

#include <stdio.h>

#include "base/utf8.h"

void metrics_begin(struct metrics_writer *writer, const char *name, const char *type,
                   const char *help)
{
    writer->family = name;
    buffer_printf(writer->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_label(struct buffer *out, const char *key, const char *text)
{
    buffer_printf(out, "%s=\"", key);
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        size_t length = utf8_character_bytes(at, SIZE_MAX);
        if (*at == '"' || *at == '\\')
            buffer_printf(out, "\\%c", *at);
        else if (*at == '\n')
            buffer_puts(out, "\\n");
        else if (length == 0 || *at < ' ') /* the format has no escape for these */
            buffer_printf(out, "\xef\xbf\xbd%02x", *at);
        else
            buffer_append(out, at, length);
        at += MAX(length, 1);
    }
    buffer_puts(out, "\"");
}

void metrics_label(struct buffer *labels, const char *key, const char *text)
{
    if (labels->size)
        buffer_puts(labels, ",");
    put_label(labels, key, text);
}

static void put_sample(struct metrics_writer *writer, const char *suffix,
                       const struct buffer *labels, const char *key, const char *text, double value)
{
    struct buffer *out = writer->out;
    out->failed |= labels && labels->failed;
    buffer_printf(out, "%s%s%s", writer->family, suffix, labels || key ? "{" : "");
    if (labels && labels->size) {
        buffer_append(out, labels->data, labels->size);
        buffer_puts(out, key ? "," : "");
    }
    if (key)
        put_label(out, key, text);
    buffer_printf(out, "%s %.15g\n", labels || key ? "}" : "", value);
}

void metrics_sample(struct metrics_writer *writer, const struct buffer *labels, double value)
{
    put_sample(writer, "", labels, NULL, NULL, value);
}

void metrics_sample_by(struct metrics_writer *writer, const struct buffer *labels, const char *key,
                       const char *text, double value)
{
    put_sample(writer, "", labels, key, text, value);
}

void metrics_single(struct metrics_writer *writer, const char *name, const char *type,
                    const char *help, double value)
{
    metrics_begin(writer, name, type, help);
    metrics_sample(writer, NULL, value);
}

void metrics_histogram(struct metrics_writer *writer, const struct buffer *labels,
                       const struct buckets *buckets)
{
    uint64_t total = 0;
    for (size_t i = 0; i <= buckets->n_bounds; i++) {
        char bound[32] = "+Inf";
        if (i < buckets->n_bounds)
            snprintf(bound, sizeof bound, "%g", (double)buckets->bounds[i] / buckets->per_unit);
        total += buckets->counts[i];
        put_sample(writer, "_bucket", labels, "le", bound, (double)total);
    }
    put_sample(writer, "_sum", labels, NULL, NULL, (double)buckets->sum / buckets->per_unit);
    put_sample(writer, "_count", labels, NULL, NULL, (double)total);
}
