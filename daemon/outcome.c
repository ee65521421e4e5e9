/* daemon/outcome.c: how a request ends. */
#include <inttypes.h>

#include "base/clock.h"
#include "daemon/dispatch.h"

void outcome_deliver(struct request *request)
{
    request_conclude(request);
    request->done(request);
}

void outcome_deliver_all(struct list *tickets)
{
    for (struct list *link; (link = list_pop(tickets));)
        outcome_deliver(request_of_ticket(CONTAINER_OF(link, struct ticket, link)));
}

/* Whether the request is still wanted. Needs the lock. */
bool outcome_check_wanted(const struct service *service, struct request *request)
{
    if (atomic_load(&request->cancelled))
        return error_set(&request->reply.error, ERROR_CANCELLED,
                         "the client cancelled the request or closed its connection");
    if (service->aborted)
        return error_set(&request->reply.error, ERROR_UNAVAILABLE, "the server is shutting down");
    return true;
}

static void explain_expiry(const struct service *service, struct list *tickets)
{
    LIST_FOR_EACH (ticket, struct ticket, link, tickets) {
        struct request *request = request_of_ticket(ticket);
        if (outcome_check_wanted(service, request))
            error_record(&request->reply.error, ERROR_DEADLINE,
                         "Request timeout expired: it waited in the queue for its %s of %" PRIu64
                         " microseconds",
                         request->timeout_ns ? "timeout parameter" : "--max-queue-wait",
                         (ticket->deadline_ns - request->queued_ns) / NS_PER_US);
    }
}

/* Fails tickets that the scheduler dropped. Lets go of the lock meanwhile. */
void outcome_deliver_expired(struct service *service, struct list *tickets)
{
    if (list_is_empty(tickets))
        return;
    explain_expiry(service, tickets);
    pthread_mutex_unlock(&service->lock);
    outcome_deliver_all(tickets);
    pthread_mutex_lock(&service->lock);
}
