/* A model's configuration, as config.pbtxt and as the JSON of a load call. */
#include <jansson.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/model/model_config.h"
#include "daemon/settings/triton_config.h"
#include "tests/fuzz/target.h"

/* Whatever a client may send reaches the engine with as many elements. */
static void try_reshapes(const struct ports *ports)
{
    for (const struct port *port = ports->inputs; port < ports->inputs + ports->n_inputs; port++) {
        struct shape shape = port->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = shape.dims[axis] < 0 ? axis + 2 : shape.dims[axis];
        if (!shape_is_valid(&shape))
            continue;
        size_t count = shape_count(&shape);
        struct error err = {0};
        FUZZ_CHECK(ports_take_input(ports, port, &shape, &err) && shape_count(&shape) == count);
    }
}

static void report(struct model *model, const struct model_settings *settings)
{
    static const struct model_info ensemble = {.format = "ensemble"};
    struct version version = {
        .name = "m",
        .model = settings->n_steps ? NULL : model,
        .info = settings->n_steps ? &ensemble : model_info(model),
        .ports = settings->ports,
        .settings = *settings,
    };
    SCOPED(buffer) text = {0}, binary = {0};
    model_config_encode(&version, &binary);
    model_config_print_json(&version, &text);
    json_auto_t *root = text.failed ? NULL : json_loads(text.data, 0, NULL);
    FUZZ_CHECK(root || text.failed);
}

static void apply(const struct triton_config *config)
{
    static struct model *model;
    struct error err = {0};
    if (!model)
        model = model_load("models/photo.onnx", &(struct model_options){0}, &err);
    FUZZ_CHECK(model);

    SCOPED(model_settings) settings = {0};
    model_settings_init(&settings, NULL);
    if (!triton_config_apply(config, model, &settings, &err)) {
        fuzz_check_error(&err);
        return;
    }
    try_reshapes(&settings.ports);
    report(model, &settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(triton_config) config = {0};
    AUTO_FREE char *text = mem_strndup((const char *)data, size);
    struct error err = {0};
    if (text && text[0] == '{' ? triton_config_read_json(&config, text, "models", &err)
                               : triton_config_read(&config, fuzz_file(data, size), "models", &err))
        apply(&config);
    else
        fuzz_check_error(&err);
    return 0;
}
