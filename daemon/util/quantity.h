/* daemon/util/quantity.h: whole numbers with a unit, as settings write them. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Each fails on any other text, and on a result over INT64_MAX. */
bool quantity_read_count(const char *text, uint64_t *count);
bool quantity_read_size(const char *text, uint64_t *size_bytes); /* 4096, 64K, 256MiB, 2G */
bool quantity_read_time(const char *text, uint64_t *time_ns);    /* 500us, 250ms, 60s, 5min, 2h */
