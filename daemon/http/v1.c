#include "daemon/http/v1.h"

#include <inttypes.h>
#include <strings.h>

#include "daemon/http/status.h"
#include "daemon/http/waking.h"
#include "daemon/util/json_text.h"
#include "protocol/predict_json.h"

void v1_alive(struct exchange *exchange)
{
    buffer_puts(&exchange->text, "{\"status\":\"alive\"}");
    exchange_answer(exchange);
}

static void print_version_status(void *out, struct version *version)
{
    json_separate(out);
    buffer_printf(out,
                  "{\"version\":\"%s\",\"state\":\"AVAILABLE\","
                  "\"status\":{\"error_code\":\"OK\",\"error_message\":\"\"}}",
                  version->number_text);
}

/* TensorFlow Serving's clients read the list, and KServe's the name and `ready`. */
void v1_model_status(struct exchange *exchange)
{
    struct repository *repository = exchange->venue->repository;
    struct buffer *out = &exchange->text;
    struct error err;
    OWNED(version) *version = repository_get(repository, exchange->model, exchange->version, &err);
    json_begin_named(out, exchange->model);
    buffer_puts(out, ",\"model_version_status\":[");
    if (version && (exchange->version || !repository_visit_model(repository, version->name,
                                                                 print_version_status, out, &err)))
        print_version_status(out, version);
    buffer_puts(out, "],");
    status_answer_readiness(exchange, version, &err);
}

static const char *type_name(enum dtype dtype)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_NONE] = "DT_STRING", [DTYPE_BOOL] = "DT_BOOL",     [DTYPE_U8] = "DT_UINT8",
        [DTYPE_U16] = "DT_UINT16",  [DTYPE_U32] = "DT_UINT32",    [DTYPE_U64] = "DT_UINT64",
        [DTYPE_I8] = "DT_INT8",     [DTYPE_I16] = "DT_INT16",     [DTYPE_I32] = "DT_INT32",
        [DTYPE_I64] = "DT_INT64",   [DTYPE_F16] = "DT_HALF",      [DTYPE_F32] = "DT_FLOAT",
        [DTYPE_F64] = "DT_DOUBLE",  [DTYPE_BF16] = "DT_BFLOAT16",
    };
    return names[dtype];
}

/* Protobuf's JSON has 64-bit integers as strings. */
static void print_ports(struct buffer *out, const char *key, const struct port *ports, size_t count)
{
    buffer_printf(out, "\"%s\":{", key);
    for (const struct port *port = ports; port < ports + count; port++) {
        json_separate(out);
        json_string_print(out, port->name);
        buffer_printf(out, ":{\"dtype\":\"%s\",\"tensor_shape\":{\"dim\":[",
                      type_name(port->dtype));
        for (int axis = 0; axis < port->shape.rank; axis++) {
            json_separate(out);
            buffer_printf(out, "{\"size\":\"%" PRId64 "\",\"name\":\"\"}", port->shape.dims[axis]);
        }
        buffer_printf(out, "],\"unknown_rank\":%s},\"name\":",
                      port->shape.rank == RANK_UNKNOWN ? "true" : "false");
        json_string_print(out, port->name);
        buffer_puts(out, "}");
    }
    buffer_puts(out, "},");
}

static void answer_metadata(struct exchange *exchange, const struct load_wait *wait)
{
    const struct version *version = wait->version;
    struct buffer *out = &exchange->text;
    buffer_puts(out, "{\"model_spec\":{\"name\":");
    json_string_print(out, version->name);
    buffer_printf(out, ",\"signature_name\":\"\",\"version\":\"%s\"},", version->number_text);
    buffer_puts(out,
                "\"metadata\":{\"signature_def\":{\"signature_def\":{\"" PREDICT_SIGNATURE "\":{");
    print_ports(out, "inputs", version->ports.inputs, version->ports.n_inputs);
    print_ports(out, "outputs", version->ports.outputs, version->ports.n_outputs);
    buffer_puts(out, "\"method_name\":\"tensorflow/serving/predict\"}}}}}");
    exchange_answer(exchange);
}

void v1_model_metadata(struct exchange *exchange)
{
    static const struct waking_route route = {.proceed = answer_metadata};
    waking_use_model(exchange, &route);
}

bool v1_explain_path(const char *path, struct error *err)
{
    static const char prefix[] = "/v1/models/";
    if (strncasecmp(path, prefix, strlen(prefix)) != 0)
        return false;
    error_record(err, ERROR_INVALID,
                 "no route has the path %s; after /v1/models/{name} and an optional "
                 "/versions/{number} may come /metadata or :predict. There are no version labels, "
                 "and no :classify, :regress or :explain",
                 path);
    return true;
}
