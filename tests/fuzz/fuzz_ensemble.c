/* An ensemble's config.pbtxt: its steps are joined to a few small models, and a request runs. */
#include <semaphore.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/model/ensemble.h"
#include "daemon/service/service.h"
#include "daemon/settings/triton_config.h"
#include "tests/fuzz/target.h"

enum { MOST_ZEROS = 4096 };

static const char *const NAMES[] = {"double", "found", "pair", "photo"};
static struct version *models[COUNT_OF(NAMES)];
static struct settings settings;
static struct service *service;
static sem_t ending;

static void start(void)
{
    struct error err = {0};
    FUZZ_CHECK(settings_init(&settings, &err));
    settings.threads = 2;
    settings.device.choice = DEVICE_CPU;
    service = service_new(&settings, &err);
    FUZZ_CHECK(service);
    sem_init(&ending, 0, 0);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        char path[64];
        snprintf(path, sizeof path, "models/%s.onnx", NAMES[i]);
        struct model *model = model_load(path, &(struct model_options){0}, &err);
        FUZZ_CHECK(model);
        models[i] = version_new(NAMES[i], 1, model, service_codecs(service), &err);
        model_settings_init(&models[i]->settings, &settings);
        FUZZ_CHECK(service_adopt(service, models[i], &err));
    }
}

static bool join(struct version *version, struct error *err)
{
    const struct model_settings *written = &version->settings;
    AUTO_FREE struct version **members = mem_new(written->n_steps, sizeof(struct version *));
    if (!members)
        return error_no_memory(err);
    for (size_t i = 0; i < written->n_steps; i++) {
        members[i] = models[0];
        for (size_t j = 1; j < COUNT_OF(NAMES); j++)
            if (strcmp(written->steps[i].model_name, NAMES[j]) == 0)
                members[i] = models[j];
    }
    struct ensemble *ensemble = ensemble_new(version, members, err);
    if (ensemble)
        service_rejoin(service, version, ensemble);
    return ensemble && service_adopt(service, version, err);
}

static void on_done(struct request *request UNUSED)
{
    sem_post(&ending);
}

/* Some inputs are left out, and some outputs. */
static void fill(struct request *request)
{
    static uint64_t zeros[MOST_ZEROS];
    const struct ports *ports = &request->version->ports;
    struct error ignored;
    for (const struct port *port = ports->inputs; port < ports->inputs + ports->n_inputs; port++) {
        struct tensor tensor = {port->dtype, port->shape, zeros};
        for (int axis = 0; axis < tensor.shape.rank; axis++)
            if (tensor.shape.dims[axis] < 0)
                tensor.shape.dims[axis] = fuzz_below(4) ? 1 : (int64_t)fuzz_below(5);
        if (fuzz_below(16) && shape_is_valid(&tensor.shape) &&
            shape_count(&tensor.shape) <= MOST_ZEROS)
            request_set_input(request, port->name, &tensor, &ignored);
    }
    for (size_t i = 0; i < ports->n_outputs; i++)
        if (fuzz_below(2))
            request_want_output(request, ports->outputs[i].name, &ignored);
}

static void run(struct version *version)
{
    struct error err = {0};
    OWNED(request) *request = service_open(service, version, &(struct applicant){0}, &err);
    if (!request)
        return;
    fill(request);
    request->done = on_done;
    service_submit(request);
    if (fuzz_below(4) == 0)
        service_cancel(request);
    while (sem_wait(&ending) != 0)
        continue; /* a signal woke us */
    const struct reply *reply = &request->reply;
    if (reply->error.code != ERROR_NONE)
        fuzz_check_error(&reply->error);
    for (size_t i = 0; reply->error.code == ERROR_NONE && i < reply->n_outputs; i++)
        fuzz_touch(reply->outputs[i].tensor.data, tensor_bytes(&reply->outputs[i].tensor));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!service)
        start();
    fuzz_seed_by(data, size);
    SCOPED(triton_config) config = {0};
    struct error err = {0};
    OWNED(version) *version = version_new("m", 1, NULL, service_codecs(service), &err);
    if (!version || !triton_config_read(&config, fuzz_file(data, size), "models", &err) ||
        !triton_config_apply(&config, NULL, &version->settings, &err) || !version->settings.n_steps)
        return 0;
    if (version_apply_settings(version, &err) && join(version, &err))
        run(version);
    else
        fuzz_check_error(&err);
    return 0;
}
