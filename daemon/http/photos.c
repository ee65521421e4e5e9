#include "daemon/http/photos.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/http/waking.h"
#include "daemon/image/image.h"
#include "daemon/service/photo.h"
#include "daemon/util/quantity.h"
#include "protocol/form.h"

enum { LOOP_FINDINGS = 200, LOOP_FORM_BYTES = 256 << 10 };

struct asking {
    struct request *request;
    struct question question;
};

/* The way out. */

static void answer(struct exchange *exchange)
{
    struct request *request = ((struct asking *)exchange->state)->request;
    exchange_drop_body(exchange);
    if (request->reply.error.code != ERROR_NONE) {
        exchange_fail(exchange, &request->reply.error);
        return;
    }
    findings_print(&request->reply.findings, request->version->name, request->version->number_text,
                   &exchange->text);
    exchange_answer(exchange);
}

static void on_done(struct request *request)
{
    struct exchange *exchange = request->context;
    exchange_finish(exchange, answer,
                    exchange->body.size > LOOP_BODY_BYTES ||
                        request->reply.findings.count > LOOP_FINDINGS);
}

/* The way in. */

static bool is_named(const struct form_part *part, const char *name)
{
    return part->name.size == strlen(name) && memcmp(part->name.data, name, part->name.size) == 0;
}

static bool find_in_form(const char *content_type, struct byte_string *file, struct error *err)
{
    struct form form;
    struct form_part part;
    size_t n_files = 0;
    if (!form_open(&form, content_type, *file, err))
        return false;
    do {
        if (!form_next(&form, &part, err))
            return false;
        if (part.content.size &&
            (part.is_file || image_has_signature(part.content.data, part.content.size))) {
            *file = part.content;
            n_files++;
        } else if (is_named(&part, "top") || is_named(&part, "threshold")) {
            return error_set(err, ERROR_INVALID,
                             "'%.*s' belongs in the URL's query, not in the form",
                             (int)part.name.size, part.name.data);
        }
    } while (part.content.data);
    return n_files == 1 || error_set(err, ERROR_INVALID,
                                     "the form has %zu files, but must have one image", n_files);
}

/* NULL unless the body is a form. */
static const char *form_type(const struct exchange *exchange)
{
    const char *type = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE);
    return form_is_announced(type) && !image_has_signature(exchange->body.data, exchange->body.size)
               ? type
               : NULL;
}

static bool fill_request(struct exchange *exchange, struct error *err)
{
    struct asking *asking = exchange->state;
    struct byte_string file = {exchange->body.data, exchange->body.size};
    if (file.size == 0)
        return error_set(err, ERROR_INVALID, "the body is empty; send a JPEG, PNG or WebP file");
    const char *type = form_type(exchange);
    return (!type || find_in_form(type, &file, err)) &&
           photo_ask(asking->request, &asking->question, file.data, file.size, err);
}

static void submit(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    struct request *request = ((struct asking *)exchange->state)->request;
    struct error err;
    if (fill_request(exchange, &err)) {
        service_submit(request);
    } else {
        request_refuse(request, &err);
        on_done(request);
    }
}

void photos_handle(struct exchange *exchange)
{
    exchange_suspend(exchange);
    if (exchange->body.size > LOOP_FORM_BYTES && form_type(exchange))
        door_offload(exchange->venue->door, exchange->client, &exchange->task, submit);
    else
        submit(&exchange->task);
}

/* Admission. */

struct query {
    struct question question;
    struct error *err;
    bool is_good;
};

static bool read_argument(struct question *question, const char *key, const char *value,
                          struct error *err)
{
    bool detects = question->task == TASK_DETECT;
    if (strcmp(key, "top") == 0) {
        uint64_t top = 0;
        bool is_count = quantity_read_count(value, &top) && top > 0;
        question->top = (size_t)top;
        return is_count || error_set(err, ERROR_INVALID,
                                     "'top' must be a whole number from 1 up, not '%.100s'", value);
    }
    if (!detects || strcmp(key, "threshold") != 0)
        return error_set(err, ERROR_INVALID, "the query has '%.100s', but this route takes only %s",
                         key, detects ? "'threshold' and 'top'" : "'top'");
    char *end;
    question->threshold = strtof(value, &end);
    return (end > value && !*end && question->threshold >= 0 && question->threshold <= 1) ||
           error_set(err, ERROR_INVALID, "'threshold' must be a number from 0 to 1, not '%.100s'",
                     value);
}

static enum MHD_Result visit_argument(void *context, enum MHD_ValueKind kind UNUSED,
                                      const char *key, const char *value)
{
    struct query *query = context;
    /* A form's field that was left blank asks for the default. */
    query->is_good = !value || !*value || read_argument(&query->question, key, value, query->err);
    return query->is_good ? MHD_YES : MHD_NO;
}

static void release(struct exchange *exchange)
{
    struct asking *asking = exchange->state;
    request_free(asking->request);
    mem_free(asking);
}

static void abandon(struct exchange *exchange)
{
    service_cancel(((struct asking *)exchange->state)->request);
}

/* Makes a request the exchange's state, or answers with a refusal. */
static struct request *open_request(struct exchange *exchange, struct version *version,
                                    enum vision_task task)
{
    struct error err;
    struct applicant applicant = {.client = exchange->client};
    OWNED(request) *request = service_open(exchange->venue->service, version, &applicant, &err);
    struct asking *asking = request ? mem_new(1, sizeof *asking) : NULL;
    if (!asking) {
        if (request)
            error_no_memory(&err);
        exchange_fail(exchange, &err);
        return NULL;
    }
    request->done = on_done;
    request->context = exchange;
    asking->request = MOVE(request);
    exchange->state = asking;
    exchange->release = release;
    exchange->abandon = abandon;

    struct query query = {{.task = task, .threshold = -1}, &err, true};
    MHD_get_connection_values(exchange->mhd, MHD_GET_ARGUMENT_KIND, visit_argument, &query);
    asking->question = query.question;
    if (query.is_good && photo_check_question(version, &query.question, &err))
        return asking->request;
    exchange_refuse(exchange, asking->request, &err);
    return NULL;
}

static bool expect_body(struct exchange *exchange, struct error *err)
{
    return exchange_expect_body(exchange, exchange->venue->settings->max_body_bytes,
                                "--max-body-size", 0, err);
}

static void admit(struct exchange *exchange, enum vision_task task,
                  const struct waking_route *after_load)
{
    struct error err;
    bool must_wait;
    OWNED(version) *version = repository_use(exchange->venue->repository, exchange->model,
                                             exchange->version, &must_wait, &err);
    if (must_wait && expect_body(exchange, &err) && waking_take_over(exchange, after_load, &err))
        return;
    if (!version) {
        exchange_fail(exchange, &err);
        return;
    }
    struct request *request = open_request(exchange, version, task);
    if (request && !expect_body(exchange, &err))
        exchange_refuse(exchange, request, &err);
}

static void classify_after_load(struct exchange *exchange, const struct load_wait *wait)
{
    if (open_request(exchange, wait->version, TASK_CLASSIFY))
        exchange->handle(exchange);
}

static void detect_after_load(struct exchange *exchange, const struct load_wait *wait)
{
    if (open_request(exchange, wait->version, TASK_DETECT))
        exchange->handle(exchange);
}

void photos_admit_classify(struct exchange *exchange)
{
    static const struct waking_route after_load = {.proceed = classify_after_load};
    admit(exchange, TASK_CLASSIFY, &after_load);
}

void photos_admit_detect(struct exchange *exchange)
{
    static const struct waking_route after_load = {.proceed = detect_after_load};
    admit(exchange, TASK_DETECT, &after_load);
}
