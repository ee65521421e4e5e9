#include "daemon/http/exchange.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/http/pieces.h"
#include "daemon/util/refusals.h"
#include "protocol/json_string.h"

static const char JSON_TYPE[] = "application/json"; /* KServe's client knows it only bare */

struct exchange *exchange_new(struct venue *venue, struct MHD_Connection *mhd, const char *path)
{
    size_t path_size = strlen(path) + 1;
    struct exchange *exchange = mem_new(1, sizeof *exchange + path_size);
    if (!exchange)
        return NULL;
    exchange->venue = venue;
    exchange->mhd = mhd;
    memcpy(exchange->path, path, path_size);
    request_id_adopt(&exchange->id, exchange_header(exchange, REQUEST_ID_HEADER));
    request_id_make(&exchange->id, &venue->last_request_id);
    return exchange;
}

void exchange_free(struct exchange *exchange)
{
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    if (exchange->release)
        exchange->release(exchange);
    exchange_drop_body(exchange);
    buffer_clear(&exchange->text);
    mem_free(exchange->packing.pieces);
    coded_clear(&exchange->packing.packed);
    mem_free(exchange);
}

void exchange_abandon(struct exchange *exchange)
{
    atomic_store(&exchange->is_abandoned, true);
    if (!exchange->is_coding && (exchange->is_suspended || exchange->status) && exchange->abandon)
        exchange->abandon(exchange);
}

bool exchange_check_wanted(const struct exchange *exchange, struct error *err)
{
    return !atomic_load(&exchange->is_abandoned) ||
           error_set(err, ERROR_CANCELLED, CLIENT_HAS_LEFT);
}

struct log_fields exchange_log_fields(const struct exchange *exchange)
{
    return (struct log_fields){exchange->model, exchange->version, exchange->id.text,
                               exchange->peer_name};
}

void exchange_report(const struct exchange *exchange, const struct error *err)
{
    struct log_fields fields = exchange_log_fields(exchange);
    refusals_report(err, &fields);
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->mhd, MHD_HEADER_KIND, name);
}

uint64_t exchange_announced_size(const struct exchange *exchange)
{
    const char *length = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (!length || exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return 0;
    return strtoull(length, NULL, 10); /* libmicrohttpd has checked it */
}

static bool grow_body(struct exchange *exchange, size_t capacity, struct error *err)
{
    struct body *body = &exchange->body;
    struct budget *budget = service_budget(exchange->venue->service);
    if (!budget_charge(budget, capacity - body->capacity, err)) {
        error_prefix(err, "the request's body");
        return false;
    }
    size_t size_bytes = body->padding + capacity;
    char *memory = body->memory ? mem_resize(body->memory, size_bytes, 1) : mem_aligned(size_bytes);
    if (!memory) {
        budget_refund(budget, capacity - body->capacity);
        return error_no_memory(err);
    }
    body->memory = memory;
    body->data = memory + body->padding;
    body->capacity = capacity;
    return true;
}

bool exchange_expect_body(struct exchange *exchange, size_t limit, const char *limit_name,
                          size_t aligned_offset, struct error *err)
{
    const char *encoding = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING);
    enum coding coding;
    if (!coding_parse(encoding, &coding))
        return error_set(err, ERROR_UNSUPPORTED,
                         "Content-Encoding '%.100s' is not supported; gzip and deflate are",
                         encoding);
    uint64_t size = exchange_announced_size(exchange);
    if (size > limit)
        return error_set(err, ERROR_TOO_LARGE, "the body has %" PRIu64 " bytes, but %s is %zu",
                         size, limit_name, limit);
    exchange->body = (struct body){
        .data = "",
        .limit = limit,
        .limit_name = limit_name,
        .padding = -aligned_offset % MEM_ALIGNMENT,
        .coding = coding,
    };
    return size == 0 || grow_body(exchange, (size_t)size, err);
}

bool exchange_receive(struct exchange *exchange, const char *bytes, size_t size, struct error *err)
{
    struct body *body = &exchange->body;
    size_t memory_limit = service_budget(exchange->venue->service)->limit_bytes;
    size_t needed = body->size + size;
    if (needed > body->limit)
        return error_set(err, ERROR_TOO_LARGE, "the body has at least %zu bytes, but %s is %zu",
                         needed, body->limit_name, body->limit);
    if (needed > memory_limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "the body has at least %zu bytes, but --max-request-memory is %zu", needed,
                         memory_limit);
    size_t ample = MIN(needed + needed / 2, MIN(body->limit, memory_limit));
    if (needed > body->capacity && !grow_body(exchange, ample, err))
        return false;
    memcpy(body->data + body->size, bytes, size);
    body->size = needed;
    return true;
}

void body_clear(struct body *body, struct budget *budget)
{
    mem_free(body->memory);
    budget_refund(budget, body->capacity);
    *body = (struct body){0};
}

void exchange_drop_body(struct exchange *exchange)
{
    body_clear(&exchange->body, service_budget(exchange->venue->service));
}

void exchange_add_header(struct exchange *exchange, const char *name, const char *value)
{
    /* Without its headers an answer could be misread. Having none closes the connection. */
    if (exchange->response && MHD_add_response_header(exchange->response, name, value) != MHD_YES)
        MHD_destroy_response(MOVE(exchange->response));
}

static void answer_text(struct exchange *exchange, unsigned status)
{
    static char no_memory[] = "{\"error\":\"out of memory\",\"code\":\"no_memory\"}";
    const struct buffer *text = &exchange->text;
    exchange->status = text->failed ? MHD_HTTP_SERVICE_UNAVAILABLE : status;
    exchange->response =
        text->failed
            ? MHD_create_response_from_buffer(strlen(no_memory), no_memory, MHD_RESPMEM_PERSISTENT)
            : MHD_create_response_from_buffer(text->size, text->data, MHD_RESPMEM_PERSISTENT);
    exchange_add_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE, JSON_TYPE);
    if (exchange->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        exchange_add_header(exchange, MHD_HTTP_HEADER_RETRY_AFTER, "1");
}

static void keep_for_packing(struct exchange *exchange, const struct MHD_IoVec *pieces,
                             size_t count)
{
    struct packing *packing = &exchange->packing;
    for (size_t i = 0; i < count; i++)
        packing->size_bytes += pieces[i].iov_len;
    if (packing->coding == CODING_IDENTITY || packing->size_bytes < packing->least_bytes)
        return;
    packing->pieces = mem_new(count, sizeof *packing->pieces);
    packing->n_pieces = count;
    for (size_t i = 0; packing->pieces && i < count; i++)
        packing->pieces[i] = (struct iovec){(void *)pieces[i].iov_base, pieces[i].iov_len};
}

void exchange_answer(struct exchange *exchange)
{
    answer_text(exchange, MHD_HTTP_OK);
    if (exchange->status == MHD_HTTP_OK)
        keep_for_packing(exchange, &(struct MHD_IoVec){exchange->text.data, exchange->text.size},
                         1);
}

void exchange_answer_pieces(struct exchange *exchange, const struct MHD_IoVec *pieces, size_t count,
                            const char *content_type)
{
    exchange->status = MHD_HTTP_OK;
    exchange->response = pieces_response(exchange->mhd, pieces, count);
    exchange_add_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    keep_for_packing(exchange, pieces, count);
}

void exchange_answer_gradually(struct exchange *exchange, MHD_ContentReaderCallback read,
                               void *context, const char *content_type)
{
    enum { BLOCK_BYTES = 32 << 10 };
    exchange->status = MHD_HTTP_OK;
    exchange->response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read, context, NULL);
    exchange_add_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
}

unsigned exchange_status_of(enum error_code code)
{
    switch (code) {
    case ERROR_INVALID:
    case ERROR_CANCELLED:
        return 400;
    case ERROR_UNAUTHENTICATED:
        return 401;
    case ERROR_FORBIDDEN:
        return 403;
    case ERROR_NOT_FOUND:
        return 404;
    case ERROR_TOO_LARGE:
        return 413;
    case ERROR_UNSUPPORTED_MEDIA:
        return 415;
    case ERROR_UNSUPPORTED:
        return 501;
    case ERROR_UNAVAILABLE:
    case ERROR_NO_MEMORY:
        return 503;
    case ERROR_DEADLINE:
        return 504;
    default:
        return 500;
    }
}

void exchange_print_error(struct buffer *text, const struct error *err)
{
    buffer_puts(text, text->size ? "\"error\":" : "{\"error\":");
    json_string_print(text, err->message);
    buffer_printf(text, ",\"code\":\"%s\"}", error_code_name(err->code));
}

void exchange_fail_as(struct exchange *exchange, unsigned status, const struct error *err)
{
    if (!exchange->is_probe)
        exchange_report(exchange, err);
    exchange_print_error(&exchange->text, err);
    exchange_drop_body(exchange);
    answer_text(exchange, status);
}

void exchange_fail(struct exchange *exchange, const struct error *err)
{
    buffer_clear(&exchange->text);
    exchange_fail_as(exchange, exchange_status_of(err->code), err);
}

void exchange_refuse(struct exchange *exchange, struct request *request, const struct error *err)
{
    request_refuse(request, err);
    exchange_fail(exchange, &request->reply.error);
}

void exchange_suspend(struct exchange *exchange)
{
    MHD_suspend_connection(exchange->mhd);
    exchange->is_suspended = true;
    exchange->venue->suspended++;
}

void exchange_resume(struct exchange *exchange)
{
    exchange->is_suspended = exchange->is_coding = false;
    exchange->venue->suspended--;
    exchange->venue->has_work = true;
    MHD_resume_connection(exchange->mhd);
}

static void run_resumption(struct task *task)
{
    exchange_resume(CONTAINER_OF(task, struct exchange, task));
}

void exchange_resume_soon(struct exchange *exchange)
{
    loop_post(exchange->venue->loop, &exchange->task, run_resumption);
}

static void run_offloaded(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    exchange->offloaded(exchange);
    exchange_resume_soon(exchange);
}

void exchange_offload_to(struct exchange *exchange, struct task_threads *threads,
                         void (*answer)(struct exchange *))
{
    exchange->offloaded = answer;
    exchange_suspend(exchange);
    task_threads_post_for(threads, exchange->client, &exchange->task, run_offloaded);
}

void exchange_offload(struct exchange *exchange, void (*answer)(struct exchange *))
{
    exchange_offload_to(exchange, service_codecs(exchange->venue->service), answer);
}

static void run_on_loop(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    exchange->offloaded(exchange);
    exchange_resume(exchange);
}

void exchange_finish(struct exchange *exchange, void (*answer)(struct exchange *), bool is_heavy)
{
    exchange->offloaded = answer;
    if (is_heavy)
        door_offload(exchange->venue->door, exchange->client, &exchange->task, run_offloaded);
    else
        loop_post(exchange->venue->loop, &exchange->task, run_on_loop);
}
