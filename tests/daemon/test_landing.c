/* How long a model's files wait for one another. The interval is set from the files' real age, so
 * that no outcome depends on the speed of the machine. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/repository/landing.h"
#include "tests/support/graph_text.h"

static void grow_file(const char *path)
{
    FILE *file = fopen(path, "ae");
    ck_assert(file && fputc(0, file) == 0 && fclose(file) == 0);
}

static bool may_load(struct landing landing, uint64_t interval_ns, const char *const *paths)
{
    struct error err;
    landing.poll_interval_ns = interval_ns;
    return landing_check(&landing, paths[0], FILE_MODEL, &err) &&
           landing_check(&landing, paths[1], FILE_WEIGHTS, &err);
}

TEST_ROUNDS(a_file_that_comes_alone_waits_long_only_for_weights, 2)
{
    char folder[] = "/tmp/inferd-landing-XXXXXX";
    ck_assert(mkdtemp(folder));
    const char *paths[] = {test_format("%s/model.onnx", folder), test_format("%s/data", folder)};
    SCOPED(footprint) files = {0};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        grow_file(paths[i]);
        footprint_add(&files, paths[i]);
    }
    struct landing landing = {.polled = &files, .replaced = &files};
    const uint64_t hour_ns = 3600 * NS_PER_S;
    ck_assert(may_load(landing, hour_ns, paths));

    grow_file(paths[round]);
    ck_assert(!may_load(landing, hour_ns, paths));
    usleep(10000); /* so that a few more intervals are far longer than the calls below */
    uint64_t age_ns = footprint_age_ns(paths[round]);
    if (round == 0) {
        ck_assert(!may_load(landing, age_ns / 2, paths) ||
                  footprint_age_ns(paths[0]) >= 15 * (age_ns / 2));
        ck_assert(may_load(landing, age_ns / 15, paths));
    } else {
        ck_assert(may_load(landing, age_ns / 2, paths));
    }

    grow_file(paths[!round]);
    ck_assert(may_load(landing, hour_ns, paths));
    ck_assert(unlink(paths[0]) == 0 && unlink(paths[1]) == 0 && rmdir(folder) == 0);
}
