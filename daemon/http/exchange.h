/* daemon/http/exchange.h: one HTTP request and its answer, as a route sees them.
 *
 * An exchange belongs to its loop's thread, except between exchange_suspend and its resumption. */
#pragma once
#include <microhttpd.h>

#include "daemon/net/door.h"
#include "daemon/net/request_id.h"
#include "daemon/util/compression.h"

#define REQUEST_ID_HEADER "X-Request-Id"

/* What the exchanges of one loop share. */
struct venue {
    const struct door *door;
    const struct settings *settings;
    struct service *service;
    struct repository *repository;
    struct task_threads *reporter; /* prints the metrics, which must not wait behind a codec */
    struct loop *loop;
    uint64_t last_request_id;
    size_t suspended;
    size_t background; /* work on other threads whose exchange is not suspended, or has ended */
    bool has_work;     /* for libmicrohttpd, which a resumption does not wake */
    bool is_stopping;
};

struct exchange {
    struct venue *venue;
    struct MHD_Connection *mhd;
    uint64_t client;
    const char *model, *version, *region; /* from the path, or NULL */
    const char *peer_name;
    struct request_id id;
    bool is_on_metrics_port;
    bool is_probe; /* its failure is an answer, and no refusal */

    /* The route's. */
    void (*handle)(struct exchange *exchange);  /* when the body is whole; answers or suspends */
    void (*abandon)(struct exchange *exchange); /* optional: the client left after `handle` */
    void (*release)(struct exchange *exchange); /* optional: frees `state` */
    void *state;
    struct task task;
    struct buffer text; /* of the answer */

    struct body {
        char *data;
        size_t size;
        size_t limit, capacity, padding;
        const char *limit_name;
        char *memory;
        enum coding coding; /* undone by the time of `handle` */
    } body;

    /* See content_coding.h. */
    struct packing {
        enum coding coding;
        size_t least_bytes;   /* of an answer that is worth it */
        struct iovec *pieces; /* of an answer that is yet to be compressed */
        size_t n_pieces, size_bytes;
        struct coded packed;
    } packing;
    bool is_coding; /* suspended for that, and not by the route */

    unsigned status; /* 0 until it is answered */
    struct MHD_Response *response;
    bool is_suspended;
    atomic_bool is_abandoned;
    void (*offloaded)(struct exchange *exchange);
    char path[];
};

struct exchange *exchange_new(struct venue *venue, struct MHD_Connection *mhd, const char *path);
void exchange_free(struct exchange *exchange);

/* Tells the route that its client has left, if it waits for anything. */
void exchange_abandon(struct exchange *exchange);
/* Fails once the client has left. For a codec thread to ask, before it spends long on a body. */
bool exchange_check_wanted(const struct exchange *exchange, struct error *err);

struct log_fields exchange_log_fields(const struct exchange *exchange);
/* Counts and logs an error. exchange_fail does so itself. */
void exchange_report(const struct exchange *exchange, const struct error *err);

const char *exchange_header(const struct exchange *exchange, const char *name); /* or NULL */
/* The size that the headers announce; 0 if the body is chunked. */
uint64_t exchange_announced_size(const struct exchange *exchange);

/* Admits the body by the headers, and places it so that the byte at `aligned_offset` is aligned. */
bool exchange_expect_body(struct exchange *exchange, size_t limit, const char *limit_name,
                          size_t aligned_offset, struct error *err);
bool exchange_receive(struct exchange *exchange, const char *bytes, size_t size, struct error *err);
void exchange_drop_body(struct exchange *exchange);
void body_clear(struct body *body, struct budget *budget);

/* Answers 200 with `text` as JSON. */
void exchange_answer(struct exchange *exchange);
/* Answers 200 with pieces that last until the route's state is released. */
void exchange_answer_pieces(struct exchange *exchange, const struct MHD_IoVec *pieces, size_t count,
                            const char *content_type);
/* Answers 200 in chunks. When `read` has nothing yet, it suspends the exchange and returns 0. */
void exchange_answer_gradually(struct exchange *exchange, MHD_ContentReaderCallback read,
                               void *context, const char *content_type);
/* Answers with the error, under the status of its code. */
void exchange_fail(struct exchange *exchange, const struct error *err);
/* The same under any status. `text` may hold a first part of the object, like {"ready":false, */
void exchange_fail_as(struct exchange *exchange, unsigned status, const struct error *err);
/* Refuses a request that will not be submitted, and answers with that. */
void exchange_refuse(struct exchange *exchange, struct request *request, const struct error *err);
/* Appends an error's members, and ends their object. It begins that too if the text is empty. */
void exchange_print_error(struct buffer *text, const struct error *err);
unsigned exchange_status_of(enum error_code code);
void exchange_add_header(struct exchange *exchange, const char *name, const char *value);

/* Suspend before another thread can see the exchange, and answer before resuming. */
void exchange_suspend(struct exchange *exchange);
void exchange_resume(struct exchange *exchange);      /* on the loop */
void exchange_resume_soon(struct exchange *exchange); /* on any thread */
/* Suspends, has `answer` called on a codec thread, and resumes. */
void exchange_offload(struct exchange *exchange, void (*answer)(struct exchange *));
/* The same on other threads. */
void exchange_offload_to(struct exchange *exchange, struct task_threads *threads,
                         void (*answer)(struct exchange *));
/* For a suspended exchange, on any thread: has `answer` called, on a codec thread if it is heavy
 * and else on the loop, and resumes. */
void exchange_finish(struct exchange *exchange, void (*answer)(struct exchange *), bool is_heavy);
