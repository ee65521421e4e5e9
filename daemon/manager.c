#include "daemon/manager.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/utf8.h"

/* A load that uses less processor time than this in a period hangs, or its storage does. */
static const uint64_t LEAST_PROGRESS_NS = 200 * NS_PER_US;

static const uint64_t LONGEST_PERIOD_NS = 2 * NS_PER_S;
static const uint64_t LOAD_EXTENSION_NS = 60 * NS_PER_S, STOP_MARGIN_NS = 5 * NS_PER_S;

/* systemd ignores a status that is not UTF-8, and a line break would begin another assignment. */
static void make_printable(char *text)
{
    while (*text) {
        size_t size = utf8_character_bytes((const uint8_t *)text, SIZE_MAX);
        if (size == 0 || (unsigned char)*text < ' ')
            *text++ = '?';
        else
            text += size;
    }
}

/* Sends the assignments, each ending in a line break, with a status. Without any, it sends the
 * status only if that is new. */
PRINTF_LIKE(3)
static void tell(struct manager *manager, const char *assignments, const char *format, ...)
{
    if (!manager->is_present)
        return;
    char status[sizeof manager->status];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status, sizeof status, format, arguments);
    va_end(arguments);
    make_printable(status);
    if (*assignments || strcmp(status, manager->status) != 0)
        sd_notifyf(false, "%sSTATUS=%s", assignments, status);
    memcpy(manager->status, status, sizeof status);
}

void manager_init(struct manager *manager)
{
    uint64_t watchdog_us = 0;
    *manager = (struct manager){
        .is_present = getenv("NOTIFY_SOCKET") != NULL,
        .has_watchdog = sd_watchdog_enabled(false, &watchdog_us) > 0,
        .is_loading = true,
        .period_ns = LONGEST_PERIOD_NS,
    };
    if (manager->has_watchdog && watchdog_us / 3 < LONGEST_PERIOD_NS / NS_PER_US)
        manager->period_ns = watchdog_us * NS_PER_US / 3;
    tell(manager, "", "Loading models");
}

static void count_version(void *count, struct version *version UNUSED)
{
    ++*(size_t *)count;
}

static void tell_serving(struct manager *manager, const char *assignments, const struct door *door)
{
    size_t versions = 0;
    struct error err;
    if (!repository_visit(door->repository, count_version, &versions, &err) && !*assignments)
        return;
    struct reload_status reload;
    repository_reload_status(door->repository, &reload);
    const char *remark = "", *detail = "";
    if (reload.error.code != ERROR_NONE) {
        remark = "; the last reload failed: ";
        detail = reload.error.message;
    } else if (*reload.needs_restart) {
        remark = "; restart to apply ";
        detail = reload.needs_restart;
    }
    tell(manager, assignments, "Serving %zu model version%s%s%s", versions,
         versions == 1 ? "" : "s", remark, detail);
}

void manager_tell_ready(struct manager *manager, const struct door *door)
{
    manager->is_loading = false;
    manager->has_been_ready = true;
    if (manager->is_present)
        tell_serving(manager, "READY=1\n", door);
}

void manager_tell_reloading(struct manager *manager)
{
    manager->is_loading = true;
    char assignments[64]; /* Type=notify-reload wants the time */
    snprintf(assignments, sizeof assignments, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64 "\n",
             clock_now_ns() / NS_PER_US);
    tell(manager, assignments, "Reloading");
}

void manager_tell_stopping(struct manager *manager, uint64_t limit_ns)
{
    char assignments[64]; /* so that TimeoutStopSec= need not follow our own limit */
    snprintf(assignments, sizeof assignments, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%" PRIu64 "\n",
             (limit_ns + STOP_MARGIN_NS) / NS_PER_US);
    tell(manager, assignments, "Finishing accepted requests");
}

void manager_tell_failure(struct manager *manager, const struct error *cause)
{
    tell(manager, "", "Failed: %s", cause->message);
}

static uint64_t read_clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static void extend_if_busy(struct manager *manager)
{
    uint64_t own_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t others_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - own_ns;
    if (others_ns >= manager->others_cpu_ns + LEAST_PROGRESS_NS)
        sd_notifyf(false, "EXTEND_TIMEOUT_USEC=%" PRIu64, LOAD_EXTENSION_NS / NS_PER_US);
    manager->others_cpu_ns = others_ns;
}

static void do_nothing(void *context UNUSED)
{
}

/* It waits for each loop and for the workers' lock, so whatever is stuck starves the watchdog. */
static void feed_watchdog(const struct door *door)
{
    for (struct loop **loop = door->loops; *loop; loop++)
        loop_call(*loop, do_nothing, NULL);
    struct error err;
    if (service_check_health(door->service, &err))
        sd_notify(false, "WATCHDOG=1");
}

uint64_t manager_attend(struct manager *manager, const struct door *door)
{
    if (!manager->is_present)
        return UINT64_MAX;
    uint64_t now_ns = clock_now_ns();
    if (now_ns < manager->due_ns)
        return manager->due_ns;
    if (manager->is_loading)
        extend_if_busy(manager);
    else
        tell_serving(manager, "", door);
    /* systemd starts to watch at the first READY=1, and these checks would pass for progress. */
    if (manager->has_watchdog && manager->has_been_ready)
        feed_watchdog(door);
    manager->due_ns = now_ns + manager->period_ns;
    return manager->due_ns;
}
