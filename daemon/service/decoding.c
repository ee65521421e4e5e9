/* daemon/service/decoding.c: where a request's images wait and are decoded, before it joins its
 * model's queue. A large image takes seconds, so the threads are not the codecs'. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "daemon/service/dispatch.h"
#include "daemon/service/request_wire.h"

struct decoder {
    struct service *service;
    struct task task;
    bool is_awake;
    struct request *request; /* that it works on, or NULL */
};

static struct request *request_of_link(const struct list *link)
{
    return CONTAINER_OF(link, struct request, decoding.link);
}

/* Whether the request may go on. If not, its reply says why. */
static bool check_in_time(const struct service *service, struct request *request, uint64_t now_ns)
{
    uint64_t wait_ns = request->decoding.deadline_ns - request->queued_ns;
    return outcome_check_wanted(service, request) &&
           (now_ns < request->decoding.deadline_ns ||
            error_set(&request->reply.error, ERROR_DEADLINE,
                      "Request timeout expired: its images were not decoded within %s of %" PRIu64
                      " microseconds",
                      outcome_name_wait_limit(service, request, wait_ns), wait_ns / NS_PER_US));
}

static void leave_line(struct request *request)
{
    list_remove(&request->decoding.link);
    request->decoding.is_waiting = false;
    request->version->undecoded_requests--;
}

static size_t count_served(const struct decoding *decoding, uint64_t client)
{
    size_t count = 0;
    for (size_t i = 0; i < decoding->n_decoders; i++)
        count += decoding->decoders[i].request && decoding->decoders[i].request->client == client;
    return count;
}

/* The most urgent, then one whose client holds the fewest threads, then the oldest. */
static struct request *take_next(struct decoding *decoding)
{
    struct request *next = NULL;
    size_t fewest = 0;
    LIST_FOR_EACH (request, struct request, decoding.link, &decoding->line) {
        bool is_more_urgent = !next || request->decoding.priority < next->decoding.priority;
        if (!is_more_urgent && (fewest == 0 || request->client == next->client ||
                                request->decoding.priority > next->decoding.priority))
            continue;
        size_t served = count_served(decoding, request->client);
        if (is_more_urgent || served < fewest) {
            next = request;
            fewest = served;
        }
    }
    if (next)
        leave_line(next);
    return next;
}

static void work(struct task *task)
{
    struct decoder *decoder = CONTAINER_OF(task, struct decoder, task);
    struct service *service = decoder->service;
    pthread_mutex_lock(&service->lock);
    while ((decoder->request = take_next(&service->decoding))) {
        pthread_mutex_unlock(&service->lock);
        request_fetch_inputs(decoder->request, &decoder->request->reply.error);
        pthread_mutex_lock(&service->lock);
        struct request *request = MOVE(decoder->request);
        check_in_time(service, request, clock_now_ns()); /* which explains a stop */
        pthread_mutex_unlock(&service->lock);
        request->decoding.then(request);
        pthread_mutex_lock(&service->lock);
    }
    decoder->is_awake = false;
    pthread_mutex_unlock(&service->lock);
}

static void wake_decoder(struct decoding *decoding)
{
    for (size_t i = 0; i < decoding->n_decoders; i++) {
        struct decoder *decoder = &decoding->decoders[i];
        if (!decoder->is_awake) {
            decoder->is_awake = true;
            task_threads_post(decoding->threads, &decoder->task, work);
            return;
        }
    }
}

static bool check_room(const struct service *service, struct request *request)
{
    const struct version *version = request->version;
    int limit = version->settings.max_queue_length;
    return version->undecoded_requests < (size_t)limit ||
           error_set(&request->reply.error, ERROR_UNAVAILABLE,
                     "Exceeds maximum queue size: %zu requests wait to be decoded, and %s is %d",
                     version->undecoded_requests, outcome_name_length_limit(service, request),
                     limit);
}

void decoding_submit(struct request *request, uint64_t deadline_ns, uint64_t priority)
{
    struct service *service = request->service;
    request->worker = NULL;
    pthread_mutex_lock(&service->lock);
    request->decoding.deadline_ns = deadline_ns;
    request->decoding.priority = priority;
    bool is_taken = outcome_check_wanted(service, request) && check_room(service, request);
    if (is_taken) {
        list_append(&service->decoding.line, &request->decoding.link);
        request->decoding.is_waiting = true;
        request->version->undecoded_requests++;
        watcher_set_alarm(service, deadline_ns);
        wake_decoder(&service->decoding);
    }
    pthread_mutex_unlock(&service->lock);
    if (!is_taken)
        request->decoding.then(request);
}

void decoding_cancel(struct service *service, struct request *request)
{
    leave_line(request);
    outcome_check_wanted(service, request);
    pthread_mutex_unlock(&service->lock);
    request->decoding.then(request);
}

void decoding_expire(struct service *service, uint64_t now_ns)
{
    struct decoding *decoding = &service->decoding;
    uint64_t next_ns = NO_DEADLINE;
    for (size_t i = 0; i < decoding->n_decoders; i++) {
        struct request *request = decoding->decoders[i].request;
        if (request && (service->aborted || request->decoding.deadline_ns <= now_ns))
            atomic_store(&request->stop, true);
        else if (request)
            next_ns = MIN(next_ns, request->decoding.deadline_ns);
    }
    struct list expired;
    list_init(&expired);
    LIST_FOR_EACH (request, struct request, decoding.link, &decoding->line) {
        if (check_in_time(service, request, now_ns)) {
            next_ns = MIN(next_ns, request->decoding.deadline_ns);
        } else {
            leave_line(request);
            list_append(&expired, &request->decoding.link);
        }
    }
    watcher_set_alarm(service, MAX(next_ns, now_ns + NS_PER_MS));
    for (struct list *link; (link = list_pop(&expired));) {
        pthread_mutex_unlock(&service->lock);
        request_of_link(link)->decoding.then(request_of_link(link));
        pthread_mutex_lock(&service->lock);
    }
}

bool decoding_start(struct service *service, int n_threads, struct error *err)
{
    struct decoding *decoding = &service->decoding;
    list_init(&decoding->line);
    decoding->decoders = mem_new((size_t)n_threads, sizeof *decoding->decoders);
    if (!decoding->decoders)
        return error_no_memory(err);
    for (; decoding->n_decoders < (size_t)n_threads; decoding->n_decoders++)
        decoding->decoders[decoding->n_decoders].service = service;
    decoding->threads = task_threads_new(n_threads, "inferd-image", err);
    return decoding->threads != NULL;
}

void decoding_end(struct service *service)
{
    task_threads_free(service->decoding.threads);
    mem_free(service->decoding.decoders);
}
