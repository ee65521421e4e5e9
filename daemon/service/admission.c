/* daemon/service/admission.c: a request's way from a front end to its queue. */
#include <inttypes.h>

#include "base/clock.h"
#include "daemon/model/ensemble.h"
#include "daemon/service/dispatch.h"
#include "daemon/service/likeness.h"
#include "daemon/service/photo.h"

enum { DEFAULT_PRIORITY = 100 };
enum { LOOP_COPY_BYTES = 256 << 10 }; /* more is copied on a codec thread */
/* Requests that could only wait leave this part of the memory to the runs that they wait for. */
enum { WORKERS_PART = 4 };
enum { MAX_CONNECTION_BYTES = 64 << 20, CONNECTION_SHARES = 8 };
/* How many calls with outputs of unknown size fill a connection's share, at most and at first. */
enum { UNKNOWN_CALLS = 32, FIRST_UNKNOWN_CALLS = 2 };

static bool is_full(const struct queue *queue)
{
    return queue->length >= queue->max_length;
}

static bool is_memory_tight(const struct service *service)
{
    size_t limit_bytes = service->budget.limit_bytes;
    return service->budget.used_bytes > limit_bytes - limit_bytes / WORKERS_PART;
}

static bool lacks_memory(const struct service *service, const struct queue *queue)
{
    return queue->length && is_memory_tight(service);
}

static bool refuse(struct request *request, const char *remark)
{
    const struct service *service = request->service;
    const struct queue *queue = &request->version->queue;
    struct error *err = &request->reply.error;
    if (!is_full(queue))
        return error_set(err, ERROR_UNAVAILABLE,
                         "%zu requests wait%s, %zu bytes of memory are in use, and %s is %zu",
                         queue->length + request->version->undecoded_requests, remark,
                         (size_t)service->budget.used_bytes, service->budget.setting,
                         (size_t)service->budget.limit_bytes);
    int limit = request->version->settings.max_queue_length;
    return error_set(err, ERROR_UNAVAILABLE,
                     "Exceeds maximum queue size: %zu requests wait%s, and %s is %d", queue->length,
                     remark, outcome_name_length_limit(service, request), limit);
}

static uint64_t priority_of(const struct request *request)
{
    uint64_t level = model_settings_level(&request->version->settings, request->priority);
    return level ? level : DEFAULT_PRIORITY;
}

/* Reading each body of a flood for its priority would cost throughput just when it is short. So
 * that is done only if the last in line has named a priority, and memory allows. */
static bool may_be_more_urgent(const struct service *service, const struct queue *queue)
{
    const struct request *last = request_of_ticket(ticket_of(queue->tickets.prev));
    return !lacks_memory(service, queue) &&
           model_settings_level(&last->version->settings, last->priority) > 1;
}

static bool check_room(struct request *request, bool hides_priority)
{
    const struct service *service = request->service;
    const struct queue *queue = &request->version->queue;
    /* Files that wait must leave memory for decoding them. */
    if (!queue->length && request->version->undecoded_requests && is_memory_tight(service))
        return refuse(request, "");
    request->must_displace = lacks_memory(service, queue);
    if ((!is_full(queue) && !request->must_displace) || queue_find_feed(queue, request->feed))
        return true;
    /* An unknown priority is taken to be no worse than that of the last in line. */
    uint64_t priority = priority_of(request);
    if (hides_priority)
        priority = MIN(priority, ticket_of(queue->tickets.prev)->priority);
    return queue_find_excess(queue, request->client, priority) ||
           (hides_priority && may_be_more_urgent(service, queue)) || refuse(request, "");
}

/* An ensemble has no queue. It turns away at once what a later step would, after work in vain. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_ENSEMBLE_DEPTH bounds it */
static bool check_room_in_steps(struct request *request, bool hides_priority)
{
    const struct ensemble *ensemble = request->version->ensemble;
    if (!ensemble)
        return check_room(request, hides_priority);
    for (size_t i = 0; !request->feed.number && i < ensemble->n_steps; i++) {
        const struct joined_step *step = &ensemble->steps[i];
        if (!step->is_always_needed || (step->member->model && !step->member->queue.length))
            continue;
        struct request probe = {.priority = request->priority,
                                .version = step->member,
                                .service = request->service,
                                .client = request->client};
        if (!check_room_in_steps(&probe, hides_priority)) {
            request->reply.error = probe.reply.error;
            error_prefix(&request->reply.error, "model '%s'", step->member->name);
            return false;
        }
    }
    return true;
}

struct request *service_open(struct service *service, struct version *version,
                             const struct applicant *applicant, struct error *err)
{
    OWNED(request) *request = request_new(version, &service->budget, err);
    if (!request)
        return NULL;
    request->service = service;
    request->client = applicant->client;
    request->feed = applicant->feed;
    request->priority = applicant->priority;
    pthread_mutex_lock(&service->lock);
    bool has_room = check_room_in_steps(request, applicant->hides_priority);
    pthread_mutex_unlock(&service->lock);
    if (has_room)
        return MOVE(request);
    request_conclude(request);
    *err = request->reply.error;
    return NULL;
}

size_t service_connection_share(const struct service *service)
{
    return MIN(MAX_CONNECTION_BYTES, service->budget.limit_bytes / CONNECTION_SHARES);
}

/* Hand-offs to a worker and back would cost several times the run. With nothing waiting and a
 * worker free the request would have run at once and alone, so it passes nobody. Needs the lock. */
static bool can_run_here(const struct service *service, const struct request *request)
{
    const struct lane *cpu = &service->scheduler.lanes[CPU_LANE];
    const struct queue *queue = &request->version->queue;
    return request->worker && service->scheduler.waiting == 0 && cpu->busy < cpu->workers &&
           queue->lanes & LANE_BIT(CPU_LANE) && !queue->awaits_full_batches &&
           brevity_knows(&request->version->brevity, request->brevity_key);
}

static void run_here(struct service *service, struct request *request)
{
    request->started_ns = request->queued_ns;
    if (batch_run_alone(request, &(struct execution){.worker = request->worker})) {
        pthread_mutex_lock(&service->lock);
        brevity_record(&request->version->brevity, request->brevity_key,
                       request->times.ns[PHASE_INFER]);
        pthread_mutex_unlock(&service->lock);
    }
    outcome_deliver(request);
}

/* These return the request that is left out and has its error, if one is. They need the lock. */

static struct request *take_place_in_feed(struct service *service, struct request *request,
                                          struct ticket *rival)
{
    struct request *older = request_of_ticket(rival);
    if (older->opened_ns > request->opened_ns) { /* it overtook this one on the way */
        older = request;
    } else {
        request->ticket.due_ns = MIN(request->ticket.due_ns, rival->due_ns);
        scheduler_replace(&service->scheduler, rival, &request->ticket);
    }
    error_record(&older->reply.error, ERROR_REPLACED,
                 "a newer request of feed %" PRIu64 " took this one's place", request->feed.number);
    return older;
}

static struct request *add_to_queue(struct service *service, struct request *request)
{
    struct queue *queue = &request->version->queue;
    struct ticket *rival = queue_find_feed(queue, request->feed);
    if (rival)
        return take_place_in_feed(service, request, rival);
    struct request *left_out = NULL;
    if (is_full(queue) || (request->must_displace && lacks_memory(service, queue))) {
        uint64_t priority = request->ticket.priority;
        struct ticket *excess = queue_find_excess(queue, request->client, priority);
        if (!excess) {
            refuse(request, "");
            return request;
        }
        left_out = request_of_ticket(excess);
        refuse(left_out, excess->priority > priority ? ", none less urgent than this one"
                                                     : ", too many of them this client's");
        scheduler_remove(&service->scheduler, excess);
    }
    scheduler_add(&service->scheduler, queue, &request->ticket);
    return left_out;
}

static uint64_t longest_wait_ns(const struct request *request)
{
    return model_settings_wait_ns(&request->version->settings, request->priority,
                                  request->timeout_ns);
}

static struct ticket make_ticket(const struct request *request)
{
    const struct model_settings *settings = &request->version->settings;
    uint64_t wait_ns = longest_wait_ns(request);
    struct ticket ticket = likeness_ticket(request);
    ticket.client = request->client;
    ticket.deadline_ns = time_after(request->queued_ns, wait_ns);
    if (model_settings_policy(settings, request->priority)->delays_the_late)
        ticket.reprieve_ns = time_after(ticket.deadline_ns, settings->max_queue_wait_ns);
    /* The delay alone must not cost a request its deadline. */
    ticket.due_ns = time_after(request->queued_ns, MIN(settings->batch_delay_ns, wait_ns / 2));
    ticket.priority = priority_of(request);
    ticket.feed = request->feed;
    return ticket;
}

static void run_or_enqueue(struct service *service, struct request *request)
{
    if (!request->queued_ns) /* else its wait began with its images' */
        request->queued_ns = clock_now_ns();
    struct ticket ticket = make_ticket(request);
    pthread_mutex_lock(&service->lock);
    request->ticket = ticket;
    bool is_wanted = outcome_check_wanted(service, request);
    if (is_wanted && can_run_here(service, request)) {
        pthread_mutex_unlock(&service->lock);
        run_here(service, request);
        return;
    }
    struct request *left_out = is_wanted ? add_to_queue(service, request) : request;
    if (left_out != request)
        watcher_set_alarm(service, ticket.deadline_ns);
    runners_unlock_and_wake(service);
    if (left_out)
        outcome_deliver(left_out);
}

/* Outputs whose size only the run can tell are taken to be like the model's largest of late. */
static size_t guess_delivery(const struct request *request)
{
    if (request_knows_outputs(request))
        return 0;
    size_t seen_bytes = request->version->delivered_bytes;
    size_t share_bytes = service_connection_share(request->service);
    return MAX(seen_bytes, share_bytes / (seen_bytes ? UNKNOWN_CALLS : FIRST_UNKNOWN_CALLS));
}

static void report_held(struct request *request, size_t guessed_bytes)
{
    request->held_bytes = request->charged_bytes + guessed_bytes;
    if (request->bound)
        request->bound(request);
}

static void fail_unbound(struct request *request)
{
    report_held(request, 0);
    outcome_deliver(request);
}

static void bind_and_enqueue(struct request *request)
{
    if (!request_bind(request, &request->reply.error)) {
        fail_unbound(request);
        return;
    }
    report_held(request, guess_delivery(request));
    if (!request->version->model) {
        pipeline_start(request);
        return;
    }
    request->brevity_key = brevity_key(request->binding, request->inputs, request->version->info);
    run_or_enqueue(request->service, request);
}

static void bind_on_codec(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    request->worker = NULL;
    bind_and_enqueue(request);
}

static void submit_decoded(struct request *request)
{
    if (request->reply.error.code == ERROR_NONE)
        service_submit(request);
    else
        fail_unbound(request);
}

void service_decode(struct request *request, void (*then)(struct request *request))
{
    request->decoding.then = then;
    const struct model_settings *settings = &request->version->settings;
    request->queued_ns = clock_now_ns();
    uint64_t deadline_ns = time_after(request->queued_ns, longest_wait_ns(request));
    if (model_settings_policy(settings, request->priority)->delays_the_late)
        deadline_ns = time_after(deadline_ns, settings->max_queue_wait_ns);
    decoding_submit(request, deadline_ns, priority_of(request));
}

/* A new binding walks the whole graph, which the caller's event loop should not wait for. */
void service_submit(struct request *request)
{
    if (photo_is_pending(request)) {
        service_decode(request, submit_decoded);
        return;
    }
    if (request_copied_bytes(request) <= LOOP_COPY_BYTES && request_find_binding(request))
        bind_and_enqueue(request);
    else
        task_threads_post_for(request->service->codecs, request->client, &request->task,
                              bind_on_codec);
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
    atomic_store(&request->stop, true);
    if (request->decoding.is_waiting) {
        decoding_cancel(service, request);
        return;
    }
    if (request->pipeline) {
        pipeline_unlock_and_drive(request->pipeline);
        return;
    }
    if (request->ticket.queue) {
        scheduler_remove(&service->scheduler, &request->ticket);
        outcome_check_wanted(service, request);
        runners_unlock_and_wake(service); /* the next in line may be for another device */
        outcome_deliver(request);
        return;
    }
    if (request->runner && all_cancelled(&request->runner->batch))
        atomic_store(&request->runner->stop, true);
    pthread_mutex_unlock(&service->lock);
}
