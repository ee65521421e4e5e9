/* A model's configuration: its binary form, and its readers when memory runs out. */
#include <string.h>

#include "base/mem.h"
#include "daemon/settings/triton_config.h"
#include "daemon/settings/triton_schema.h"
#include "daemon/util/message_writer.h"
#include "daemon/util/proto_text.h"
#include "tests/support/graph_text.h"

static void assert_bytes(const struct buffer *out, size_t offset, const char *bytes, size_t size)
{
    ck_assert_uint_le(offset + size, out->size);
    ck_assert_mem_eq(out->data + offset, bytes, size);
}

/* The expected bytes follow the rules of protobuf's encoding guide. */
TEST(a_message_is_written_in_protobufs_encoding)
{
    SCOPED(buffer) out = {0};
    struct message_writer writer = {&out, .is_json = false};
    size_t outer = message_begin(&writer, (struct message_field){"outer", 17});
    size_t inner = message_begin(&writer, (struct message_field){"inner", 3});
    message_put_integer(&writer, (struct message_field){"a", 1}, 150);
    message_end(&writer, inner);
    message_put_integers(&writer, (struct message_field){"dims", 4}, (int64_t[]){-1, 2}, 2);
    message_put_text_entry(&writer, 5, "\xff", test_format("%130s", ""));
    message_end(&writer, outer);

    assert_bytes(&out, 0, "\x8a\x01\x9f\x01", 4);
    assert_bytes(&out, 4, "\x1a\x03\x08\x96\x01", 5);
    assert_bytes(&out, 9, "\x20\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x20\x02", 13);
    assert_bytes(&out, 22, "\x2a\x8a\x01\x0a\x03\xef\xbf\xbd\x12\x82\x01 ", 12);
    ck_assert_uint_eq(out.size, 4 + 159);
}

static const char *const TEXTS[] = {
    "max_batch_size: 2 input { name: 'x' dims: [2, 2] reshape { shape: 4 } } parameters { }"
    "dynamic_batching { preferred_batch_size: 2 priority_levels: 1 default_priority_level: 1 }"
    "model_warmup { inputs { key: 'x' value { dims: [2, 2] zero_data: true } } }",

    "{\"input\": [{\"name\": \"a\", \"data_type\": \"TYPE_FP32\", \"dims\": [1]}], \"name\": \"n\","
    "\"output\": [{\"name\": \"b\", \"data_type\": \"TYPE_FP32\", \"dims\": [1]}],"
    "\"ensemble_scheduling\": {\"step\": [{\"model_name\": \"m\", \"input_map\": {\"x\": \"a\"},"
    "\"output_map\": {\"y\": \"b\"}}]}}",
};

static bool read_and_apply(const char *text, struct model *model, struct error *err)
{
    SCOPED(triton_config) config = {0};
    SCOPED(model_settings) settings = {0};
    model_settings_init(&settings, NULL);
    if (text[0] == '{') {
        if (!triton_config_read_json(&config, text, "m", err))
            return false;
    } else {
        struct proto_field *root = proto_text_parse(text, "config.pbtxt", &config.memory, err);
        if (!root || !proto_schema_check(root, TRITON_CONFIG_RULES, err))
            return false;
        config.root = root;
    }
    if (!triton_config_apply(&config, model, &settings, err))
        return false;
    ck_assert_uint_eq(settings.ports.n_inputs + settings.ports.n_outputs, 2);
    ck_assert_uint_eq(settings.n_steps + settings.n_warm_ups, 1);
    return true;
}

TEST_ROUNDS(any_one_allocation_of_reading_may_fail, 2)
{
    struct model *model = test_model("input x: f32[N,4]; y = Transpose(x, {0,1}); output y", NULL);
    struct error err;
    uint64_t before = mem_allocation_count();
    ASSERT_OK(read_and_apply(TEXTS[round], model, &err), err);
    size_t failures = 0;
    for (uint64_t number = mem_allocation_count() - before; number > 0; number--) {
        mem_fail_allocation(mem_allocation_count() + number);
        bool ok = read_and_apply(TEXTS[round], model, &err);
        mem_fail_allocation(0);
        ASSERT_OK(ok || err.code == ERROR_NO_MEMORY, err);
        failures += !ok;
    }
    ck_assert_uint_ge(failures, 4);
}
