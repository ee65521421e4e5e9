/* daemon/net/loop.h: a libuv loop on a thread of its own. Nothing that runs on it may block. */
#pragma once
#include <uv.h>

#include "daemon/util/task.h"

struct loop;

struct loop *loop_new(struct error *err);
/* Close the loop's handles first, and end the threads that post to it. */
void loop_free(struct loop *loop);

/* For use on the loop's thread only. */
uv_loop_t *loop_uv(struct loop *loop);
struct worker *loop_worker(struct loop *loop); /* for runs too brief to hand over */
/* Runs the task before the loop next sleeps, and once, however often that is asked meanwhile. Its
 * `run` is set, and its link is initialised. Removing the link withdraws it. */
void loop_defer(struct loop *loop, struct task *task);

/* Any thread may post. Tasks run in order of arrival. */
void loop_post(struct loop *loop, struct task *task, void (*run)(struct task *));
/* The same, but on the loop's own thread it runs the task at once. */
void loop_dispatch(struct loop *loop, struct task *task, void (*run)(struct task *));
/* Runs a function on the loop and waits for it. Not for a loop's own thread. */
void loop_call(struct loop *loop, void (*function)(void *context), void *context);
