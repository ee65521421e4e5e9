#include "daemon/settings/triton_schema.h"

#include "daemon/settings/triton_types.h"

#define FIELD(name, type, arity)                           \
    {                                                      \
        name, PROTO_TYPE_##type, PROTO_##arity, NULL, NULL \
    }
#define MESSAGE(name, rules, arity)                          \
    {                                                        \
        name, PROTO_TYPE_MESSAGE, PROTO_##arity, rules, NULL \
    }
#define ENUM(name, words)                             \
    {                                                 \
        name, PROTO_TYPE_ENUM, PROTO_ONE, NULL, words \
    }

static const char *const KINDS[] = {"KIND_AUTO", "KIND_GPU", "KIND_CPU", "KIND_MODEL", NULL};
static const char *const TIMEOUT_ACTIONS[] = {"REJECT", "DELAY", NULL};

static const struct proto_rule RESHAPE[] = {FIELD("shape", INT64, LIST), {0}};

static const struct proto_rule INPUT[] = {
    FIELD("name", STRING, ONE),
    ENUM("data_type", TRITON_TYPE_NAMES),
    ENUM("format", TRITON_FORMAT_NAMES),
    FIELD("dims", INT64, LIST),
    MESSAGE("reshape", RESHAPE, ONE),
    FIELD("optional", BOOL, ONE),
    FIELD("allow_ragged_batch", BOOL, ONE),
    FIELD("is_shape_tensor", BOOL, ONE),
    FIELD("is_non_linear_format_io", BOOL, ONE),
    {0},
};

static const struct proto_rule OUTPUT[] = {
    FIELD("name", STRING, ONE),
    ENUM("data_type", TRITON_TYPE_NAMES),
    FIELD("dims", INT64, LIST),
    MESSAGE("reshape", RESHAPE, ONE),
    FIELD("label_filename", STRING, ONE),
    FIELD("is_shape_tensor", BOOL, ONE),
    FIELD("is_non_linear_format_io", BOOL, ONE),
    {0},
};

static const struct proto_rule LATEST[] = {FIELD("num_versions", UINT32, ONE), {0}};
static const struct proto_rule SPECIFIC[] = {FIELD("versions", INT64, LIST), {0}};
static const struct proto_rule VERSION_POLICY[] = {
    MESSAGE("latest", LATEST, CHOICE),
    MESSAGE("all", NULL, CHOICE),
    MESSAGE("specific", SPECIFIC, CHOICE),
    {0},
};

static const struct proto_rule QUEUE_POLICY[] = {
    ENUM("timeout_action", TIMEOUT_ACTIONS),
    FIELD("default_timeout_microseconds", UINT64, ONE),
    FIELD("allow_timeout_override", BOOL, ONE),
    FIELD("max_queue_size", UINT32, ONE),
    {0},
};

static const struct proto_rule LEVEL_POLICY[] = {
    FIELD("key", UINT64, ONE),
    MESSAGE("value", QUEUE_POLICY, ONE),
    {0},
};

static const struct proto_rule DYNAMIC_BATCHING[] = {
    FIELD("preferred_batch_size", INT32, LIST),
    FIELD("max_queue_delay_microseconds", UINT64, ONE),
    FIELD("preserve_ordering", BOOL, ONE),
    FIELD("priority_levels", UINT64, ONE),
    FIELD("default_priority_level", UINT64, ONE),
    MESSAGE("default_queue_policy", QUEUE_POLICY, ONE),
    MESSAGE("priority_queue_policy", LEVEL_POLICY, MAP),
    {0},
};

static const struct proto_rule INSTANCE_GROUP[] = {
    FIELD("name", STRING, ONE),         ENUM("kind", KINDS),
    FIELD("count", INT32, ONE),         FIELD("gpus", INT32, LIST),
    MESSAGE("rate_limiter", NULL, ONE), MESSAGE("secondary_devices", NULL, LIST),
    FIELD("profile", STRING, LIST),     FIELD("passive", BOOL, ONE),
    FIELD("host_policy", STRING, ONE),  {0},
};

static const struct proto_rule LINK[] = {
    FIELD("key", STRING, ONE),
    FIELD("value", STRING, ONE),
    {0},
};

static const struct proto_rule STEP[] = {
    FIELD("model_name", STRING, ONE),      FIELD("model_version", INT64, ONE),
    MESSAGE("input_map", LINK, MAP),       MESSAGE("output_map", LINK, MAP),
    FIELD("model_namespace", STRING, ONE), {0},
};

static const struct proto_rule ENSEMBLE[] = {
    MESSAGE("step", STEP, LIST),
    FIELD("max_inflight_requests", UINT32, ONE),
    {0},
};

static const struct proto_rule WARM_UP_INPUT[] = {
    ENUM("data_type", TRITON_TYPE_NAMES),     FIELD("dims", INT64, LIST),
    FIELD("zero_data", BOOL, CHOICE),         FIELD("random_data", BOOL, CHOICE),
    FIELD("input_data_file", STRING, CHOICE), {0},
};

static const struct proto_rule WARM_UP_ENTRY[] = {
    FIELD("key", STRING, ONE),
    MESSAGE("value", WARM_UP_INPUT, ONE),
    {0},
};

static const struct proto_rule WARM_UP[] = {
    FIELD("name", STRING, ONE),
    FIELD("batch_size", UINT32, ONE),
    MESSAGE("inputs", WARM_UP_ENTRY, MAP),
    FIELD("count", UINT32, ONE),
    {0},
};

static const struct proto_rule TRANSACTIONS[] = {FIELD("decoupled", BOOL, ONE), {0}};
static const struct proto_rule CACHE[] = {FIELD("enable", BOOL, ONE), {0}};
static const struct proto_rule OPERATIONS[] = {FIELD("op_library_filename", STRING, LIST), {0}};
static const struct proto_rule AGENTS[] = {MESSAGE("agents", NULL, LIST), {0}};

const struct proto_rule TRITON_CONFIG_RULES[] = {
    FIELD("name", STRING, ONE),
    FIELD("platform", STRING, ONE),
    FIELD("backend", STRING, ONE),
    FIELD("max_batch_size", INT32, ONE),
    MESSAGE("input", INPUT, LIST),
    MESSAGE("output", OUTPUT, LIST),
    MESSAGE("dynamic_batching", DYNAMIC_BATCHING, CHOICE),
    MESSAGE("sequence_batching", NULL, CHOICE),
    MESSAGE("ensemble_scheduling", ENSEMBLE, CHOICE),
    MESSAGE("instance_group", INSTANCE_GROUP, LIST),
    MESSAGE("version_policy", VERSION_POLICY, ONE),
    MESSAGE("model_warmup", WARM_UP, LIST),
    FIELD("default_model_filename", STRING, ONE),
    MESSAGE("optimization", NULL, ONE),
    MESSAGE("parameters", NULL, MAP),
    MESSAGE("response_cache", CACHE, ONE),
    FIELD("runtime", STRING, ONE),
    MESSAGE("metric_tags", NULL, MAP),
    MESSAGE("model_metrics", NULL, ONE),
    MESSAGE("batch_input", NULL, LIST),
    MESSAGE("batch_output", NULL, LIST),
    MESSAGE("cc_model_filenames", NULL, MAP),
    MESSAGE("model_operations", OPERATIONS, ONE),
    MESSAGE("model_transaction_policy", TRANSACTIONS, ONE),
    MESSAGE("model_repository_agents", AGENTS, ONE),
    {0},
};
