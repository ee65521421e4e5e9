/* daemon/util/refusals.h: how often each limit has turned a client away. Any thread may call.
 *
 * A refusal's message names the setting to raise, as a flag (--max-queue-length) or as a model's
 * key (max_queue_length). The front ends count by that name as they answer, so the layers beneath
 * them count nothing themselves. */
#pragma once
#include <stdint.h>

#include "daemon/util/log.h"

/* Each with its label in the metrics, which is also what a message must hold, and the code of its
 * refusals. ERROR_NO_MEMORY stands for all that a budget can give, and ERROR_NONE for none. */
#define LIMITS(X)                                                  \
    X(LIMIT_BODY_SIZE, "max_body_size", ERROR_TOO_LARGE)           \
    X(LIMIT_CLIENT_RATE, "min_client_rate", ERROR_DEADLINE)        \
    X(LIMIT_CLIENT_STALL, "max_client_stall", ERROR_DEADLINE)      \
    X(LIMIT_CONNECTIONS, "max_connections", ERROR_UNAVAILABLE)     \
    X(LIMIT_EXECUTION_TIME, "max_execution_time", ERROR_DEADLINE)  \
    X(LIMIT_GPU_MEMORY, "max_gpu_memory", ERROR_NO_MEMORY)         \
    X(LIMIT_HEADER_SIZE, "max_header_size", ERROR_TOO_LARGE)       \
    X(LIMIT_HEADER_TIME, "max_header_time", ERROR_DEADLINE)        \
    X(LIMIT_IDLE_TIME, "max_idle_time", ERROR_NONE)                \
    X(LIMIT_IMAGE_PIXELS, "max_image_pixels", ERROR_TOO_LARGE)     \
    X(LIMIT_JSON_DEPTH, "max_json_depth", ERROR_INVALID)           \
    X(LIMIT_MODEL_MEMORY, "max_model_memory", ERROR_NO_MEMORY)     \
    X(LIMIT_OPEN_FILES, "open_files", ERROR_NONE)                  \
    X(LIMIT_QUEUE_LENGTH, "max_queue_length", ERROR_UNAVAILABLE)   \
    X(LIMIT_QUEUE_WAIT, "max_queue_wait", ERROR_DEADLINE)          \
    X(LIMIT_REQUEST_MEMORY, "max_request_memory", ERROR_NO_MEMORY) \
    X(LIMIT_TENSOR_SIZE, "max_tensor_size", ERROR_TOO_LARGE)       \
    X(LIMIT_TIMEOUT_PARAMETER, "timeout_parameter", ERROR_DEADLINE)

#define LIMIT_ENUMERATOR(limit, label, code) limit,
enum limit { LIMITS(LIMIT_ENUMERATOR) LIMIT_COUNT };
#undef LIMIT_ENUMERATOR

const char *limit_label(enum limit limit);

#define ERROR_COUNTER(code, name) code##_PLACE,
enum { ERROR_CODES(ERROR_COUNTER) ERROR_CODE_COUNT };
#undef ERROR_COUNTER

/* Counts an error that a client is sent, by its code and by the limit that it names. It is logged,
 * sparingly, unless it is the client's own mistake: those show at the debug level only. */
void refusals_report(const struct error *err, const struct log_fields *fields);
/* For what is no error, such as closing an idle connection. */
void refusals_count(enum limit limit);

uint64_t refusals_total_of_code(enum error_code code);
uint64_t refusals_total(enum limit limit);
