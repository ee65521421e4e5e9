#include "daemon/http/shared_memory.h"

#include <inttypes.h>
#include <math.h>

#include "daemon/http/control.h"
#include "daemon/util/json_text.h"

static void print_region(void *out, const struct shm_description *region)
{
    json_begin_named(out, region->name);
    buffer_puts(out, ",\"key\":");
    json_string_print(out, region->key);
    buffer_printf(out, ",\"offset\":%" PRIu64 ",\"byte_size\":%" PRIu64 "}", region->offset,
                  region->size_bytes);
}

void shared_memory_status(struct exchange *exchange)
{
    struct buffer *out = &exchange->text;
    struct error err;
    buffer_puts(out, "[");
    if (!shm_list(service_shm(exchange->venue->service), exchange->region, print_region, out,
                  &err)) {
        exchange_fail(exchange, &err);
        return;
    }
    buffer_puts(out, "]");
    exchange_answer(exchange);
}

static bool read_size(const json_t *body, const char *key, bool is_optional, uint64_t *size,
                      struct error *err)
{
    const json_t *value = json_object_get(body, key);
    double number = json_number_value(value);
    if (!value || json_is_null(value))
        return is_optional || error_set(err, ERROR_INVALID, "\"%s\" is missing", key);
    if (!json_is_number(value) || number < 0 || number != floor(number))
        return error_set(err, ERROR_INVALID, "\"%s\" must be a whole number, 0 or more", key);
    *size = (uint64_t)fmin(number, 0x1p63); /* which no object has */
    return true;
}

static bool register_region(const struct exchange *exchange, struct error *err)
{
    json_auto_t *body = control_parse_body(exchange, err);
    if (!body)
        return false;
    struct shm_description region = {.name = exchange->region,
                                     .key = json_string_value(json_object_get(body, "key"))};
    if (!region.key)
        return error_set(err, ERROR_INVALID,
                         "\"key\" must be a string: the name that was given to shm_open");
    return read_size(body, "byte_size", false, &region.size_bytes, err) &&
           read_size(body, "offset", true, &region.offset, err) &&
           shm_register(service_shm(exchange->venue->service), &region, NULL, err);
}

void shared_memory_register(struct exchange *exchange)
{
    struct error err;
    if (register_region(exchange, &err))
        exchange_answer(exchange);
    else
        exchange_fail(exchange, &err);
}

static void unregister_regions(struct exchange *exchange)
{
    shm_unregister(service_shm(exchange->venue->service), exchange->region);
    exchange_answer(exchange);
}

/* Ours may be the last hold on gigabytes, which take a while to free. */
void shared_memory_unregister(struct exchange *exchange)
{
    exchange_offload(exchange, unregister_regions);
}

void shared_memory_cuda_status(struct exchange *exchange)
{
    if (exchange->region) {
        struct error err;
        error_record(&err, ERROR_NOT_FOUND, "there is no CUDA shared memory region '%.300s'",
                     exchange->region);
        exchange_fail(exchange, &err);
        return;
    }
    buffer_puts(&exchange->text, "[]");
    exchange_answer(exchange);
}

void shared_memory_cuda_register(struct exchange *exchange)
{
    struct error err;
    error_record(&err, ERROR_UNSUPPORTED, NO_CUDA_SHARED_MEMORY);
    exchange_fail_as(exchange, MHD_HTTP_BAD_REQUEST, &err); /* as a Triton without GPUs answers */
}

void shared_memory_cuda_unregister(struct exchange *exchange)
{
    exchange_answer(exchange);
}
