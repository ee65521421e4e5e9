#include "daemon/settings/model_settings.h"

void model_settings_init(struct model_settings *settings, const struct settings *daemon)
{
    *settings = (struct model_settings){
        .gpu = -1,
        .max_batch_rows = daemon ? daemon->max_batch_rows : 1,
        .max_queue_length = daemon ? daemon->max_queue_length : 1,
        .max_queue_wait_ns = daemon ? daemon->max_queue_wait_ns : UINT64_MAX,
        .versions.latest = 1,
        .idle_lifetime_ns = daemon ? daemon->idle_lifetime_ns : 0,
    };
}

void model_settings_clear(struct model_settings *settings)
{
    region_clear(&settings->memory);
}

uint64_t model_settings_level(const struct model_settings *settings, uint64_t priority)
{
    bool is_beyond = settings->priority_levels && priority > settings->priority_levels;
    return priority == 0 || is_beyond ? settings->default_priority : priority;
}

const struct queue_policy *model_settings_policy(const struct model_settings *settings,
                                                 uint64_t priority)
{
    for (size_t i = settings->n_level_policies; i-- > 0;)
        if (settings->level_policies[i].level == model_settings_level(settings, priority))
            return &settings->level_policies[i].policy;
    return &settings->queue_policy;
}

uint64_t model_settings_wait_ns(const struct model_settings *settings, uint64_t priority,
                                uint64_t timeout_ns)
{
    const struct queue_policy *policy = model_settings_policy(settings, priority);
    if (timeout_ns && !policy->ignores_timeouts)
        return policy->timeout_ns ? MIN(timeout_ns, policy->timeout_ns) : timeout_ns;
    return policy->timeout_ns ? policy->timeout_ns : settings->max_queue_wait_ns;
}
