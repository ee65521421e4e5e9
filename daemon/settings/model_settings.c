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
