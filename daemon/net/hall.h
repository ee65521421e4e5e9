/* daemon/net/hall.h: where one front end keeps its connections on one loop, and its halls on all
 * loops. It is for front ends that do their own I/O. */
#pragma once
#include "daemon/net/door.h"
#include "daemon/net/linger.h"

/* It belongs to its loop's thread. */
struct hall {
    struct door *door;
    struct loop *loop;
    struct list connections; /* a closed one stays until its calls have ended */
    struct lingerers lingerers;
    uv_timer_t timer;   /* the front end's to start; its `data` is the hall */
    atomic_size_t busy; /* counts what a stop waits for */
    bool is_closing;
    uv_sem_t closed;
};

/* Takes a connection that has ended from the list. */
void hall_leave(struct hall *hall, struct list *link);

/* Start from {0}. */
struct halls {
    struct hall **items;
    size_t count, next;
};

/* For the loop that accepts: the hall for a new connection. */
struct hall *halls_deal(struct halls *halls);
bool halls_are_busy(const struct halls *halls);

/* These are not for a loop's thread. */

/* Each hall begins a zeroed block of that size. Close them even if this fails. */
bool halls_open(struct halls *halls, struct door *door, size_t size_bytes, struct error *err);
/* Calls the function with each hall, on its loop. */
void halls_call(struct halls *halls, void (*function)(void *hall));
/* Has `dismiss` close the connections of each, and waits until all have left. */
void halls_close(struct halls *halls, void (*dismiss)(void *hall));
