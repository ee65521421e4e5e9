/* daemon/adoption.c: making a new version ready to serve. */
#include "base/mem.h"
#include "daemon/dispatch.h"

bool service_begin_load(struct service *service UNUSED, const struct model_settings *settings,
                        struct model_options *options UNUSED, struct error *err)
{
    return settings->device != MODEL_DEVICE_CUDA ||
           error_set(err, ERROR_UNSUPPORTED, "its device is cuda, but no GPU is in use");
}

void service_end_load(struct service *service UNUSED)
{
}

static void post_chore(struct service *service, struct chore *chore)
{
    pthread_mutex_lock(&service->lock);
    list_append(&service->chores, &chore->link);
    runners_unlock_and_wake(service);
}

bool service_adopt(struct service *service, struct version *version, struct error *err UNUSED)
{
    sem_t warmed;
    sem_init(&warmed, 0, 0);
    struct chore warm_up = {.version = version, .warmed = &warmed};
    post_chore(service, &warm_up);
    while (sem_wait(&warmed) != 0)
        continue; /* a signal woke us */
    sem_destroy(&warmed);

    if (version->info->unmerged_reason) {
        runner_settle_merging(service, version, MERGING_NEVER, version->info->unmerged_reason);
    } else if (service->settings->max_batch_rows == 1) {
        runner_settle_merging(service, version, MERGING_NEVER, "--max-batch-rows is 1");
    } else {
        struct chore *trial = mem_new(1, sizeof *trial);
        runner_settle_merging(service, version, trial ? MERGING_ON_TRIAL : MERGING_UNTRIED, NULL);
        if (trial) {
            trial->version = version_retain(version);
            post_chore(service, trial);
        }
    }
    return true;
}
