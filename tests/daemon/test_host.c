/* Control groups' limits, read from a made-up /proc and /sys. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/util/host.h"
#include "tests/support/test.h"

static int remove_item(const char *path, const struct stat *status UNUSED, int type UNUSED,
                       struct FTW *walk UNUSED)
{
    return remove(path);
}

/* `files` holds paths and contents in turn, and ends with NULL. */
static struct host_limits limits_with(const char *const *files)
{
    char root[] = "/tmp/inferd-host-XXXXXX", path[256];
    ck_assert(mkdtemp(root));
    for (; *files; files += 2) {
        snprintf(path, sizeof path, "%s/%s", root, files[0]);
        for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, 0700);
        }
        FILE *file = fopen(path, "w");
        ck_assert(file && fputs(files[1], file) >= 0 && fclose(file) == 0);
    }
    struct host_limits limits = host_limits_read(root);
    nftw(root, remove_item, 8, FTW_DEPTH | FTW_PHYS);
    return limits;
}

#define MOUNTS "proc/self/mountinfo"
#define VERSION_2 "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

TEST(version_2_limits_of_a_group_and_its_ancestors_hold)
{
    struct host_limits limits =
        limits_with((const char *[]){MOUNTS, VERSION_2,                                  //
                                     "proc/self/cgroup", "0::/slice/unit\n",             //
                                     "sys/fs/cgroup/slice/unit/cpu.max", "max 100000\n", //
                                     "sys/fs/cgroup/slice/cpu.max", "150000 100000\n",   //
                                     "sys/fs/cgroup/slice/unit/memory.max", "1000000\n", //
                                     "sys/fs/cgroup/slice/memory.max", "2000000\n", NULL});
    ck_assert_int_eq(limits.cpus, 1);
    ck_assert_uint_eq(limits.memory_bytes, 1000000);
}

TEST(a_containers_own_namespace_has_its_limits_at_the_top)
{
    struct host_limits limits =
        limits_with((const char *[]){MOUNTS, VERSION_2, "proc/self/cgroup", "0::/\n", //
                                     "sys/fs/cgroup/cpu.max", "10000 100000\n",       //
                                     "sys/fs/cgroup/memory.max", "2000000\n",         //
                                     "sys/fs/cgroup/memory.high", "1500000\n", NULL});
    ck_assert_int_eq(limits.cpus, 1);
    ck_assert_uint_eq(limits.memory_bytes, 1500000);
}

TEST(version_1_limits_hold_where_a_container_sees_only_the_top_folder)
{
    struct host_limits limits = limits_with((const char *[]){
        MOUNTS,
        ("5 4 0:9 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpuacct,cpu\n"
         "6 4 0:8 /docker/abc /sys/fs/cgroup/memory ro master:3 - cgroup cgroup rw,memory\n"),
        "proc/self/cgroup", "4:memory:/docker/abc\n2:cpuacct,cpu:/docker/abc\n", //
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "20000\n",                 //
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n",               //
        "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n",   //
        "sys/fs/cgroup/memory/memory.stat", "cache 7\nhierarchical_memory_limit 3000000\n", NULL});
    ck_assert_int_eq(limits.cpus, 1);
    ck_assert_uint_eq(limits.memory_bytes, 3000000);
}

TEST(a_group_within_a_container_is_found_wherever_it_is_mounted)
{
    struct host_limits limits = limits_with(
        (const char *[]){MOUNTS,
                         ("nonsense\n1 - \n"
                          "6 4 0:8 /pod\\134x2da /my\\040groups rw - cgroup none rw,memory\n"
                          "7 4 0:8 /pod /neighbour rw - cgroup none rw,memory\n"
                          "8 4 0:7 / /sets rw - cgroup none rw,cpuset\n"),
                         "proc/self/cgroup", "4:memory:/pod\\x2da/job\n3:cpu:/\n", //
                         "my groups/job/memory.limit_in_bytes", "4000000\n",       //
                         "my groups/memory.limit_in_bytes", "5000000\n",           //
                         "neighbour/memory.limit_in_bytes", "1000\n",              //
                         "sets/memory.limit_in_bytes", "1000\n", NULL});
    ck_assert_uint_eq(limits.memory_bytes, 4000000);
}

TEST(groups_without_limits_leave_the_machines)
{
    struct host_limits machine = limits_with((const char *[]){NULL});
    struct host_limits limits = limits_with((const char *[]){
        MOUNTS, (VERSION_2 "5 4 0:9 / /sys/fs/cgroup/cpu rw - cgroup none rw,cpu\n"),
        "proc/self/cgroup", "1:cpu:/\n0::/\n",          //
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n",   //
        "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100\n", //
        "sys/fs/cgroup/memory.max", "max\n", NULL});
    ck_assert_int_eq(limits.cpus, machine.cpus);
    ck_assert_uint_eq(limits.memory_bytes, machine.memory_bytes);
}
