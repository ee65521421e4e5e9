#include "daemon/net/hall.h"

#include "base/mem.h"

static void start(void *context)
{
    struct hall *hall = context;
    list_init(&hall->connections);
    lingerers_init(&hall->lingerers, loop_uv(hall->loop));
    uv_timer_init(loop_uv(hall->loop), &hall->timer);
    hall->timer.data = hall;
}

bool halls_open(struct halls *halls, struct door *door, size_t size_bytes, struct error *err)
{
    halls->items = mem_new((size_t)door->settings->event_loops, sizeof(struct hall *));
    if (!halls->items)
        return error_no_memory(err);
    for (struct loop **loop = door->loops; *loop; loop++) {
        struct hall *hall = mem_new(1, size_bytes);
        if (!hall)
            return error_no_memory(err);
        hall->door = door;
        hall->loop = *loop;
        uv_sem_init(&hall->closed, 0);
        loop_call(*loop, start, hall);
        halls->items[halls->count++] = hall;
    }
    return true;
}

struct hall *halls_deal(struct halls *halls)
{
    return halls->items[halls->next++ % halls->count];
}

bool halls_are_busy(const struct halls *halls)
{
    for (size_t i = 0; i < halls->count; i++)
        if (atomic_load(&halls->items[i]->busy) > 0)
            return true;
    return false;
}

void halls_call(struct halls *halls, void (*function)(void *hall))
{
    for (size_t i = 0; i < halls->count; i++)
        loop_call(halls->items[i]->loop, function, halls->items[i]);
}

static void on_timer_closed(uv_handle_t *timer)
{
    uv_sem_post(&((struct hall *)timer->data)->closed);
}

static void close_if_empty(struct hall *hall)
{
    if (!hall->is_closing || !list_is_empty(&hall->connections))
        return;
    lingerers_close(&hall->lingerers);
    uv_close((uv_handle_t *)&hall->timer, on_timer_closed);
}

void hall_leave(struct hall *hall, struct list *link)
{
    list_remove(link);
    close_if_empty(hall);
}

static void begin_closing(void *context)
{
    struct hall *hall = context;
    hall->is_closing = true;
    close_if_empty(hall);
}

void halls_close(struct halls *halls, void (*dismiss)(void *hall))
{
    halls_call(halls, dismiss);
    halls_call(halls, begin_closing);
    for (size_t i = 0; i < halls->count; i++) {
        uv_sem_wait(&halls->items[i]->closed);
        uv_sem_destroy(&halls->items[i]->closed);
        mem_free(halls->items[i]);
    }
    mem_free(halls->items);
}
