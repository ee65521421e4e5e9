/* daemon/util/log_queue.h: a thread that writes the log's lines, so that no other waits for a
 * reader. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* `report_loss` is called on that thread when output flows again after lines were dropped. */
bool log_queue_start(void (*report_loss)(uint64_t lines), struct error *err);
/* Copies one whole line, or drops it if there is no room. */
void log_queue_add(const char *line, size_t size);
void log_queue_flush(void);
uint64_t log_queue_dropped(void);

/* Writes to standard error, for however long that takes. What fails is counted as dropped. */
void log_write_now(const char *lines, size_t size);
