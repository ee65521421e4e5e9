/* daemon/repository/landing.h: whether the files of a model that is being copied have all landed.
 * Nothing in them says so, and this goes by their writers, their neighbours and their times. */
#pragma once
#include "base/error.h"
#include "daemon/repository/footprint.h"

enum file_role { FILE_CONFIG, FILE_MODEL, FILE_WEIGHTS };

/* For the files of one version, in the order in which they are read. Start from {0}. */
struct landing {
    bool is_vouched_for; /* by whoever started the daemon, or called for the load */

    /* These are for a load that a poll has begun. */
    uint64_t poll_interval_ns;
    const struct footprint *polled;   /* the files that polls have looked at */
    const struct footprint *replaced; /* those of the version in memory, or NULL */

    /* Its own. */
    bool has_new_file;
    uint64_t quiet_ns;    /* since the last of those changed */
    uint64_t patience_ns; /* for the old ones to follow */
};

/* Fails with ERROR_UNAVAILABLE if the file must not be read yet. */
bool landing_check(struct landing *landing, const char *path, enum file_role role,
                   struct error *err);
