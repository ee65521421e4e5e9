/* daemon/settings/triton_support.c: which settings of Triton's we refuse, and which we ignore. */
#include <string.h>

#include "daemon/settings/triton_parts.h"

enum { MAX_PATH_NAMES = 4 };

/* The names that lead to a field from the root. */
struct field_path {
    const char *names[MAX_PATH_NAMES + 1];
};

static const struct refusal {
    struct field_path path;
    const char *reason;
} REFUSALS[] = {
    {{{"sequence_batching"}},
     "no state is kept between requests; have the client send it as an input"},
    {{{"model_transaction_policy", "decoupled"}}, "a request has exactly one response here"},
    {{{"batch_input"}}, "no input is made up for a batch; have the client send it"},
    {{{"batch_output"}}, "outputs are split by the shapes that each request has alone"},
    {{{"input", "allow_ragged_batch"}},
     "list the input with the model's own shape, under max_batch_size 0"},
    {{{"input", "is_shape_tensor"}}, "it is for TensorRT; list the input as a plain one"},
    {{{"output", "is_shape_tensor"}}, "it is for TensorRT; list the output as a plain one"},
    {{{"input", "is_non_linear_format_io"}}, "tensors are row-major here"},
    {{{"output", "is_non_linear_format_io"}}, "tensors are row-major here"},
    {{{"cc_model_filenames"}}, "one file serves every GPU; name it in default_model_filename"},
    {{{"model_operations", "op_library_filename"}}, "no operator libraries are loaded"},
    {{{"model_repository_agents", "agents"}},
     "no agent checks or decrypts the files; do that before they reach the repository"},
    {{{"ensemble_scheduling", "step", "model_namespace"}},
     "all repositories share one set of names"},
};

static const struct field_path IGNORED[] = {
    {{"optimization"}},
    {{"parameters"}},
    {{"runtime"}},
    {{"response_cache", "enable"}},
    {{"metric_tags"}},
    {{"model_metrics"}},
    {{"instance_group", "count"}},
    {{"instance_group", "rate_limiter"}},
    {{"instance_group", "secondary_devices"}},
    {{"instance_group", "profile"}},
    {{"instance_group", "passive"}},
    {{"instance_group", "host_policy"}},
    {{"dynamic_batching", "preserve_ordering"}},
    {{"dynamic_batching", "priority_queue_policy", "value", "max_queue_size"}},
    {{"ensemble_scheduling", "max_inflight_requests"}},
};

/* Tools write out defaults, which ask for nothing. */
static bool is_set(const struct proto_field *field)
{
    return field->kind == PROTO_MESSAGE ||
           (field->kind == PROTO_STRING ? field->text[0] != '\0' : field->integer != 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_PATH_NAMES bounds it */
static const struct proto_field *find_set(const struct proto_field *message,
                                          const char *const *names)
{
    PROTO_FOR_EACH (field, message, names[0]) {
        const struct proto_field *found = names[1] ? find_set(field, names + 1) : field;
        if (found && is_set(found))
            return found;
    }
    return NULL;
}

static bool check_runtime(const struct proto_field *field, const char *const *served,
                          struct error *err)
{
    if (!field || field->kind != PROTO_STRING || !field->text[0])
        return true;
    for (; *served; served++)
        if (strcmp(field->text, *served) == 0)
            return true;
    return proto_refuse(field, err, ERROR_UNSUPPORTED,
                        "\"%.100s\" is not supported: inferd runs ONNX and TFLite models, and "
                        "ensembles of them; export the model to ONNX",
                        field->text);
}

bool triton_check_backend(const struct proto_field *root, struct error *err)
{
    static const char *const backends[] = {"onnxruntime", "tflite", "armnn_tflite", "ensemble",
                                           NULL};
    static const char *const platforms[] = {"onnxruntime_onnx", "onnx_onnxv1", "tensorflow_lite",
                                            "ensemble", NULL};
    return check_runtime(proto_find(root, "backend"), backends, err) &&
           check_runtime(proto_find(root, "platform"), platforms, err);
}

bool triton_check_support(const struct proto_field *root, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(REFUSALS); i++) {
        const struct proto_field *field = find_set(root, REFUSALS[i].path.names);
        if (field)
            return proto_refuse(field, err, ERROR_UNSUPPORTED, "this is not supported: %s",
                                REFUSALS[i].reason);
    }
    return true;
}

static void list_path(const char *const *names, struct buffer *out)
{
    for (size_t i = 0; names[i]; i++)
        buffer_printf(out, "%s%s", i ? "." : out->size ? ", " : "", names[i]);
}

void triton_list_ignored(const struct proto_field *root, struct buffer *out)
{
    for (size_t i = 0; i < COUNT_OF(IGNORED); i++)
        if (find_set(root, IGNORED[i].names))
            list_path(IGNORED[i].names, out);
    if (proto_find(root, "ensemble_scheduling") && proto_find(root, "model_warmup"))
        list_path((const char *const[]){"model_warmup", NULL}, out);
}
