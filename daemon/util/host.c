#include "daemon/util/host.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/macros.h"

static FILE *open_in(const char *folder, const char *name)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* The positive number after a file's first `marker`, or at its start; 0 for "max", -1 or no file.
 */
static uint64_t read_number(const char *folder, const char *name, const char *marker)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char text[4096];
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *found = strstr(text, marker);
    long long number = found ? strtoll(found + strlen(marker), NULL, 10) : 0;
    return number > 0 ? (uint64_t)number : 0;
}

static void apply_quota(struct host_limits *limits, uint64_t quota_us, uint64_t period_us)
{
    /* Rounded down: threads that outrun the quota are all paused until the period ends. */
    if (quota_us && period_us && quota_us / period_us < (uint64_t)limits->cpus)
        limits->cpus = MAX((int)(quota_us / period_us), 1);
}

static void apply_memory(struct host_limits *limits, uint64_t limit_bytes)
{
    if (limit_bytes)
        limits->memory_bytes = MIN(limits->memory_bytes, limit_bytes);
}

static void apply_folder(struct host_limits *limits, const char *folder)
{
    apply_quota(limits, read_number(folder, "cpu.max", ""), read_number(folder, "cpu.max", " "));
    apply_memory(limits, read_number(folder, "memory.max", ""));
    apply_memory(limits, read_number(folder, "memory.high", "")); /* beyond it we would crawl */

    /* Version 1. Its statistics also tell of ancestors that a container cannot see. */
    apply_quota(limits, read_number(folder, "cpu.cfs_quota_us", ""),
                read_number(folder, "cpu.cfs_period_us", ""));
    apply_memory(limits, read_number(folder, "memory.limit_in_bytes", ""));
    apply_memory(limits, read_number(folder, "memory.stat", "hierarchical_memory_limit "));
}

/* A line of /proc/self/mountinfo. */
struct mount {
    char *top_group; /* which a container's mount makes the container's own */
    char *folder, *type, *options;
};

/* The kernel writes a space or a backslash as a backslash and three octal digits. */
static void unescape(char *text)
{
    for (char *at = text; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

static bool parse_mount(char *line, struct mount *mount)
{
    char *ending = strstr(line, " - ");
    if (!ending)
        return false;
    *ending = '\0';
    ending += strlen(" - ");
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    mount->top_group = strsep(&line, " ");
    mount->folder = strsep(&line, " ");
    mount->type = strsep(&ending, " ");
    strsep(&ending, " ");
    mount->options = strsep(&ending, "\n");
    if (!mount->folder || !mount->options)
        return false;
    unescape(mount->top_group);
    unescape(mount->folder);
    return true;
}

static bool list_has(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0'))
            return true;
    return false;
}

/* Version 2 names no controllers. */
static bool mount_serves(const struct mount *mount, const char *controllers)
{
    if (!*controllers)
        return strcmp(mount->type, "cgroup2") == 0;
    return strcmp(mount->type, "cgroup") == 0 &&
           ((list_has(controllers, "cpu") && list_has(mount->options, "cpu")) ||
            (list_has(controllers, "memory") && list_has(mount->options, "memory")));
}

/* Every ancestor's limit holds too. */
static void apply_mount(struct host_limits *limits, const char *root, const struct mount *mount,
                        const char *group)
{
    size_t hidden = strcmp(mount->top_group, "/") == 0 ? 0 : strlen(mount->top_group);
    if (strncmp(group, mount->top_group, hidden) != 0 || (group[hidden] && group[hidden] != '/'))
        return;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount->folder, group + hidden) >=
        (int)sizeof folder)
        return;
    char *below = folder + strlen(root) + strlen(mount->folder);
    for (char *cut = below + strlen(below); cut; cut = strrchr(below, '/')) {
        *cut = '\0';
        apply_folder(limits, folder);
    }
}

static void apply_group(struct host_limits *limits, const char *root, const char *controllers,
                        const char *group)
{
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return;
    char *line = NULL;
    struct mount mount;
    for (size_t capacity = 0; getline(&line, &capacity, mounts) > 0;)
        if (parse_mount(line, &mount) && mount_serves(&mount, controllers))
            apply_mount(limits, root, &mount, group);
    free(line);
    fclose(mounts);
}

static int count_allowed_cpus(void)
{
    cpu_set_t sets[8]; /* one holds 1,024 CPUs, and the call fails on a machine with more */
    if (sched_getaffinity(0, sizeof sets, sets) != 0)
        return (int)sysconf(_SC_NPROCESSORS_ONLN);
    return CPU_COUNT_S(sizeof sets, sets);
}

struct host_limits host_limits_read(const char *root)
{
    struct host_limits limits = {
        .cpus = count_allowed_cpus(),
        .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return limits;
    /* Lines read "number:controllers:group". */
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group &&
            (!*controllers || list_has(controllers, "cpu") || list_has(controllers, "memory")))
            apply_group(&limits, root, controllers, group);
    }
    fclose(groups);
    return limits;
}

uint64_t host_raise_descriptor_limit(uint64_t wanted)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return wanted;
    struct rlimit raised = {MIN(wanted, limit.rlim_max), limit.rlim_max};
    if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        return raised.rlim_cur;
    return limit.rlim_cur;
}
