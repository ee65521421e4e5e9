/* The same text as each file that an operator writes: the config file, inferd.json and API keys. */
#include "daemon/net/api_keys.h"
#include "daemon/settings/model_json.h"
#include "tests/fuzz/target.h"

static void read_config_file(const char *path)
{
    SCOPED(settings) settings = {0};
    struct error err = {0};
    char *arguments[] = {"inferd", "--threads=1", "--config", (char *)path};
    if (!settings_init(&settings, &err) ||
        !settings_parse(&settings, COUNT_OF(arguments), arguments, &err))
        fuzz_check_error(&err);
}

/* As a load does: before the model is read, and again after. */
static void read_model_json(const char *path)
{
    static struct model *model;
    struct error err = {0};
    if (!model)
        model = model_load("models/tokens.onnx", &(struct model_options){0}, &err);
    FUZZ_CHECK(model);

    SCOPED(json_file) file = {0};
    SCOPED(model_settings) settings = {0};
    model_settings_init(&settings, NULL);
    if (!json_file_read(&file, path, &err) || !model_json_apply(&file, NULL, &settings, &err) ||
        !model_json_apply(&file, model, &settings, &err))
        fuzz_check_error(&err);
}

static void read_keys(const char *path)
{
    struct error err = {0};
    OWNED(api_keys) *keys = api_keys_read(path, &err);
    if (!keys)
        fuzz_check_error(&err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file(data, size);
    read_config_file(path);
    read_model_json(path);
    read_keys(path);
    return 0;
}
