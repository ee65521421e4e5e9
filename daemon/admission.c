/* daemon/admission.c: a request's way from the door to its queue. */
#include <inttypes.h>

#include "base/clock.h"
#include "daemon/batch.h"
#include "daemon/dispatch.h"

enum { DEFAULT_PRIORITY = 100, LOOP_COPY_BYTES = 256 << 10 };

static bool check_room(const struct service *service, const struct version *version,
                       struct error *err)
{
    if (version->queue.length < service->limits.queue_length)
        return true;
    return error_set(err, ERROR_UNAVAILABLE,
                     "Exceeds maximum queue size: %zu requests wait, and --max-queue-length is %zu",
                     version->queue.length, service->limits.queue_length);
}

struct request *service_open(struct service *service, struct version *version, struct feed feed,
                             struct error *err)
{
    OWNED(request) *request = request_new(version, &service->budget, err);
    if (!request)
        return NULL;
    request->service = service;
    request->feed = feed;
    pthread_mutex_lock(&service->lock);
    bool has_room = queue_find_feed(&version->queue, feed) ||
                    check_room(service, version, &request->reply.error);
    pthread_mutex_unlock(&service->lock);
    if (has_room)
        return MOVE(request);
    request_conclude(request);
    *err = request->reply.error;
    return NULL;
}

/* Hand-offs to a worker and back would cost several times the run. With nothing waiting and a
 * worker free the request would have run at once and alone, so it passes nobody. Needs the lock. */
static bool can_run_here(const struct service *service, const struct request *request)
{
    return request->worker && service->scheduler.waiting == 0 &&
           service->busy_runners < (size_t)service->settings->threads &&
           brevity_knows(&request->version->brevity, request->work);
}

static void run_here(struct service *service, struct request *request)
{
    request->started_ns = request->queued_ns;
    struct execution execution = {.worker = request->worker, .stop = &request->cancelled};
    if (batch_run_alone(request, &execution)) {
        pthread_mutex_lock(&service->lock);
        brevity_record(&request->version->brevity, request->work, request->times.ns[PHASE_INFER]);
        pthread_mutex_unlock(&service->lock);
    }
    outcome_deliver(request);
}

/* Returns the request that is left out and has its error, if one is. Needs the lock. */
static struct request *add_to_queue(struct service *service, struct request *request)
{
    struct queue *queue = &request->version->queue;
    struct ticket *rival = queue_find_feed(queue, request->feed);
    if (!rival) {
        if (!check_room(service, request->version, &request->reply.error))
            return request;
        scheduler_add(&service->scheduler, queue, &request->ticket);
        return NULL;
    }
    struct request *older = request_of_ticket(rival);
    if (older->opened_ns > request->opened_ns) /* it overtook this one on the way */
        older = request;
    else
        scheduler_replace(&service->scheduler, rival, &request->ticket);
    error_record(&older->reply.error, ERROR_REPLACED,
                 "a newer request of feed %" PRIu64 " took this one's place", request->feed.number);
    return older;
}

static void run_or_enqueue(struct service *service, struct request *request)
{
    const struct binding_info *bound = binding_info(request->binding);
    request->queued_ns = clock_now_ns();
    struct ticket ticket = {
        .client = request->client,
        .kind = request_shapes_hash(request, 1),
        .priority = request->priority ? request->priority : DEFAULT_PRIORITY,
        .rows = bound->rows,
        .mergeable = bound->mergeable,
        .feed = request->feed,
    };

    pthread_mutex_lock(&service->lock);
    uint64_t wait_ns = request->timeout_ns ? request->timeout_ns : service->limits.queue_wait_ns;
    ticket.deadline_ns = time_after(request->queued_ns, wait_ns);
    request->ticket = ticket;
    bool is_wanted = outcome_check_wanted(service, request);
    if (is_wanted && can_run_here(service, request)) {
        pthread_mutex_unlock(&service->lock);
        run_here(service, request);
        return;
    }
    struct request *left_out = is_wanted ? add_to_queue(service, request) : request;
    watcher_set_alarm(service, ticket.deadline_ns);
    runners_unlock_and_wake(service);
    if (left_out)
        outcome_deliver(left_out);
}

static bool has_recent_shapes(const struct version *version, uint64_t hash)
{
    for (size_t i = 0; i < VERSION_RECENT_SHAPES; i++)
        if (atomic_load(&version->recent_shapes[i]) == hash)
            return true;
    return false;
}

static void bind_and_enqueue(struct request *request)
{
    struct version *version = request->version;
    bool is_bound = request_bind(request, &request->reply.error);
    request->held_bytes = request->charged_bytes;
    if (request->bound)
        request->bound(request);
    if (!is_bound) {
        outcome_deliver(request);
        return;
    }
    uint64_t hash = request_shapes_hash(request, 0);
    if (!has_recent_shapes(version, hash)) {
        size_t slot = atomic_fetch_add(&version->shapes_seen, 1) % VERSION_RECENT_SHAPES;
        atomic_store(&version->recent_shapes[slot], hash);
    }
    request->work = brevity_key(request->binding, request->inputs, version->info);
    run_or_enqueue(request->service, request);
}

static void bind_on_codec(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    request->worker = NULL;
    bind_and_enqueue(request);
}

/* Binding new shapes walks the whole graph, which the caller's event loop should not wait for. */
void service_submit(struct request *request)
{
    if (has_recent_shapes(request->version, request_shapes_hash(request, 0)) &&
        request_copied_bytes(request) <= LOOP_COPY_BYTES)
        bind_and_enqueue(request);
    else
        task_threads_post(request->service->codecs, &request->task, bind_on_codec);
}

static bool all_cancelled(const struct batch *batch)
{
    LIST_FOR_EACH (ticket, struct ticket, link, &batch->tickets)
        if (!atomic_load(&request_of_ticket(ticket)->cancelled))
            return false;
    return true;
}

void service_cancel(struct request *request)
{
    struct service *service = request->service;
    pthread_mutex_lock(&service->lock);
    atomic_store(&request->cancelled, true);
    bool was_waiting = request->ticket.queue != NULL;
    if (was_waiting) {
        scheduler_remove(&service->scheduler, &request->ticket);
        outcome_check_wanted(service, request);
    } else if (request->runner && all_cancelled(&request->runner->batch)) {
        atomic_store(&request->runner->stop, true);
    }
    pthread_mutex_unlock(&service->lock);
    if (was_waiting)
        outcome_deliver(request);
}
