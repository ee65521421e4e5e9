#include "daemon/repository/landing.h"

/* The model's own file is small, so it comes before its weights or right after them. Weights can
 * be long on their way, and out of our sight. */
static uint64_t patience_for(const struct landing *landing, enum file_role role)
{
    return role == FILE_WEIGHTS ? 15 * landing->poll_interval_ns
                                : 3 * landing->poll_interval_ns / 2;
}

/* Nothing in a model's file tells which weights are its own. So when only some of the files have
 * just been replaced, the rest get time to follow. */
static bool is_half_replaced(struct landing *landing, const char *path, enum file_role role)
{
    if (footprint_has_unchanged(landing->replaced, path)) {
        landing->patience_ns = MAX(landing->patience_ns, patience_for(landing, role));
    } else {
        uint64_t age_ns = footprint_age_ns(path);
        landing->quiet_ns = landing->has_new_file ? MIN(landing->quiet_ns, age_ns) : age_ns;
        landing->has_new_file = true;
    }
    return landing->has_new_file && landing->quiet_ns < landing->patience_ns;
}

static const char *find_reason_to_wait(struct landing *landing, const char *path,
                                       enum file_role role)
{
    enum writing writing = footprint_find_writer(path);
    if (writing == WRITING_WITH_HOLES || (writing == WRITING_OPEN && !landing->is_vouched_for))
        return "is still open for writing";
    if (landing->is_vouched_for)
        return NULL;
    /* The old weights would pass for those of a model's file that has landed first. */
    if (role == FILE_WEIGHTS && footprint_has_draft(path))
        return "is about to be replaced by a copy that is being written beside it";
    /* Only the model names its weights, so a poll may not have had two looks at them. */
    if (role == FILE_WEIGHTS && landing->polled && !footprint_has(landing->polled, path) &&
        footprint_age_ns(path) < landing->poll_interval_ns / 2)
        return "may still be being written";
    if (landing->replaced && is_half_replaced(landing, path, role))
        return "and the model's other files have not all been replaced; waiting for the rest";
    return NULL;
}

bool landing_check(struct landing *landing, const char *path, enum file_role role,
                   struct error *err)
{
    const char *reason = find_reason_to_wait(landing, path, role);
    return !reason || error_set(err, ERROR_UNAVAILABLE, "%s %s", path, reason);
}
