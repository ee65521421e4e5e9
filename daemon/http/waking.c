#include "daemon/http/waking.h"

#include "base/mem.h"

struct waking {
    struct exchange *exchange;
    const struct waking_route *route;
    void (*handle)(struct exchange *exchange);
    struct load_wait wait;
};

static void waking_free(struct waking *waking)
{
    version_free(waking->wait.version);
    mem_free(waking);
}

static void release(struct exchange *exchange)
{
    waking_free(exchange->state);
}

static void abandon(struct exchange *exchange)
{
    repository_cancel_wait(exchange->venue->repository, &((struct waking *)exchange->state)->wait);
}

/* A resumed exchange without an answer is handled again. */
static void proceed(struct exchange *exchange)
{
    struct waking *waking = MOVE(exchange->state);
    exchange->handle = waking->handle;
    exchange->release = exchange->abandon = NULL;
    if (waking->wait.version)
        waking->route->proceed(exchange, &waking->wait);
    else
        exchange_fail(exchange, &waking->wait.error);
    waking_free(waking);
}

static void on_done(struct load_wait *wait)
{
    exchange_resume_soon(CONTAINER_OF(wait, struct waking, wait)->exchange);
}

static void await(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    struct waking *waking = exchange->state;
    if (waking->route->read_timeout_ns)
        waking->wait.timeout_ns = waking->route->read_timeout_ns(exchange);
    repository_await(exchange->venue->repository, &waking->wait);
}

static void begin(struct exchange *exchange)
{
    exchange->handle = proceed;
    exchange_suspend(exchange);
    door_offload(exchange->venue->door, exchange->client, &exchange->task, await);
}

bool waking_take_over(struct exchange *exchange, const struct waking_route *route,
                      struct error *err)
{
    struct waking *waking = mem_new(1, sizeof *waking);
    if (!waking)
        return error_no_memory(err);
    *waking = (struct waking){
        .exchange = exchange,
        .route = route,
        .handle = exchange->handle,
        .wait = {.name = exchange->model, .number = exchange->version, .done = on_done},
    };
    exchange->state = waking;
    exchange->handle = begin;
    exchange->release = release;
    exchange->abandon = abandon;
    return true;
}

void waking_use_model(struct exchange *exchange, const struct waking_route *route)
{
    struct error err;
    bool must_wait;
    OWNED(version) *version = repository_use(exchange->venue->repository, exchange->model,
                                             exchange->version, &must_wait, &err);
    if (version)
        route->proceed(exchange, &(struct load_wait){.version = version});
    else if (must_wait && waking_take_over(exchange, route, &err))
        exchange->handle(exchange);
    else
        exchange_fail(exchange, &err);
}
