/* daemon/monitor/metrics_text.h: writing Prometheus's text format. */
#pragma once
#include <stdint.h>

#include "base/buffer.h"

struct metrics_writer {
    struct buffer *out;
    const char *family;
};

/* Begins a family. The samples that follow take its name. */
void metrics_begin(struct metrics_writer *writer, const char *name, const char *type,
                   const char *help);
/* `labels` comes from metrics_label, or is NULL. */
void metrics_sample(struct metrics_writer *writer, const struct buffer *labels, double value);
/* A sample with one label more. */
void metrics_sample_by(struct metrics_writer *writer, const struct buffer *labels, const char *key,
                       const char *text, double value);
/* A family of one sample, without labels. */
void metrics_single(struct metrics_writer *writer, const char *name, const char *type,
                    const char *help, double value);

struct buckets {
    const uint64_t *bounds;
    size_t n_bounds;
    const uint64_t *counts; /* one more than the bounds, and not cumulative */
    uint64_t sum;
    double per_unit; /* divides the bounds and the sum */
};
void metrics_histogram(struct metrics_writer *writer, const struct buffer *labels,
                       const struct buckets *buckets);

/* Appends one label. Any bytes will do as its text, and different texts stay different. */
void metrics_label(struct buffer *labels, const char *key, const char *text);
