/* daemon/service/outcome.c: how a request ends. */
#include <inttypes.h>

#include "base/clock.h"
#include "daemon/service/dispatch.h"
#include "daemon/service/request_wire.h"

static void conclude(struct task *task)
{
    struct request *request = CONTAINER_OF(task, struct request, task);
    request_conclude(request);
    request->done(request);
}

void outcome_deliver(struct request *request)
{
    if (request->reply.error.code == ERROR_NONE && request_finish_is_heavy(request))
        task_threads_post_for(request->service->codecs, request->client, &request->task, conclude);
    else
        conclude(&request->task);
}

void outcome_deliver_all(struct list *tickets)
{
    for (struct list *link; (link = list_pop(tickets));)
        outcome_deliver(request_of_ticket(ticket_of(link)));
}

bool outcome_check_wanted(const struct service *service, struct request *request)
{
    struct error *err = &request->reply.error;
    if (atomic_load(&request->cancelled))
        return error_set(err, ERROR_CANCELLED,
                         "the client cancelled the request or closed its connection");
    if (service->fault.code != ERROR_NONE)
        return error_set(err, ERROR_UNAVAILABLE, "the server must restart: %s",
                         service->fault.message);
    return !service->aborted || error_set(err, ERROR_UNAVAILABLE, "the server is shutting down");
}

const char *outcome_name_length_limit(const struct service *service, const struct request *request)
{
    return request->version->settings.max_queue_length == service->limits.queue_length
               ? "--max-queue-length"
               : "the model's max_queue_length";
}

const char *outcome_name_wait_limit(const struct service *service, const struct request *request,
                                    uint64_t wait_ns)
{
    const struct model_settings *settings = &request->version->settings;
    if (wait_ns == request->timeout_ns)
        return "its timeout parameter";
    if (wait_ns == model_settings_policy(settings, request->priority)->timeout_ns)
        return "the model's default_timeout_microseconds";
    return settings->max_queue_wait_ns == service->limits.queue_wait_ns
               ? "its --max-queue-wait"
               : "the model's max_queue_wait";
}

void outcome_deliver_expired(struct service *service, struct list *tickets)
{
    if (list_is_empty(tickets))
        return;
    LIST_FOR_EACH (ticket, struct ticket, link, tickets) {
        struct request *request = request_of_ticket(ticket);
        uint64_t wait_ns = ticket->deadline_ns - request->queued_ns;
        if (outcome_check_wanted(service, request))
            error_record(&request->reply.error, ERROR_DEADLINE,
                         "Request timeout expired: it waited in the queue for %s of %" PRIu64
                         " microseconds",
                         outcome_name_wait_limit(service, request, wait_ns), wait_ns / NS_PER_US);
    }
    pthread_mutex_unlock(&service->lock);
    outcome_deliver_all(tickets);
    pthread_mutex_lock(&service->lock);
}

/* A run that was too long is no 503 even if the server ends over it, or a balancer would carry it
 * to the next server. */
void outcome_explain_stop(const struct runner *runner, struct request *request)
{
    if (runner->is_overdue && !atomic_load(&request->cancelled))
        error_record(&request->reply.error, ERROR_DEADLINE,
                     "the run was stopped at the --max-execution-time of %" PRIu64 " ms",
                     runner->limit_ns / NS_PER_MS);
    else
        outcome_check_wanted(runner->service, request);
}
