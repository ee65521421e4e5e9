#include "base/mem.h"
#include "protocol/base64.h"
#include "protocol/predict_json.h"
#include "tests/support/test.h"

static void check_base64(const char *text, const char *bytes)
{
    uint8_t out[64];
    struct error err;
    const uint8_t *end = base64_decode_json(out, text, text + strlen(text), &err);
    ck_assert_msg((end != NULL) == (bytes != NULL), "%s: %s", text, end ? "taken" : err.message);
    if (end) {
        ck_assert_uint_eq(end - out, strlen(bytes));
        ck_assert_mem_eq(out, bytes, strlen(bytes));
    }
}

/* The vectors of RFC 4648, section 10. */
TEST(base64_is_read_as_specified)
{
    static const char *const texts[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                        "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_FREE char *bytes = mem_strndup("foobar", i);
        check_base64(texts[i], bytes);
    }
}

TEST(base64_has_the_digits_in_order)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int value = 0; value < 64; value++)
        check_base64((char[]){'/', '/', '/', digits[value], '\0'},
                     (char[]){'\xff', '\xff', (char)(0xc0 | value), '\0'});
}

TEST(base64_may_be_wrapped_escaped_unpadded_or_safe_for_urls)
{
    check_base64("Zm9\\r\\nvYg\\u003d\\u003D\\n", "foob");
    check_base64("Zm9vYmE", "fooba");
    check_base64("\\u002B\\/8=", "\xfb\xff");
    check_base64("-_8", "\xfb\xff");
    static const char *const faulty[] = {"Zg==Zg==", "Zm9vY",    "Zm9*",
                                         "Zm9\\",    "Zm9\\u01", "Zm9\\u0141"};
    for (size_t i = 0; i < COUNT_OF(faulty); i++)
        check_base64(faulty[i], NULL);
}

TEST(predict_gives_b64_values_as_bytes_or_runs_out_of_memory_cleanly)
{
    static const char body[] = "{\"instances\": [{\"\\u0061\": [{\"b64\": \"Zm9v\"}], \"b\": 7},"
                               "{\"b\": 8, \"alias\": [{ \"b64\" : \"\" }]}]}";
    static const struct predict_port ports[] = {{"a", "alias", DTYPE_F32}, {"b", NULL, DTYPE_U8}};
    struct budget budget = {.limit_bytes = 1000, .setting = "the budget"};
    const struct infer_limits limits = {8, 1000, &budget};
    SCOPED(infer_call) call = {0};
    enum predict_form form;
    uint64_t failing = 1;
    for (;; failing++) {
        struct error err;
        mem_fail_allocation(mem_allocation_count() + failing);
        if (predict_call_decode(&call, &form, body, strlen(body), ports, 2, &limits, &err))
            break;
        ck_assert_int_eq(err.code, ERROR_NO_MEMORY);
        ck_assert_uint_eq(budget.used_bytes, 0);
    }
    mem_fail_allocation(0);
    ck_assert_uint_gt(failing, 2);
    ck_assert_int_eq(call.inputs[0].tensor.dtype, DTYPE_NONE);
    ck_assert_str_eq(shape_text(&call.inputs[0].tensor.shape).text, "[2,1]");
    ck_assert_uint_eq(call.inputs[0].raw.size, 11);
    ck_assert_mem_eq(call.inputs[0].raw.data, "\3\0\0\0foo\0\0\0\0", 11);
    ck_assert_mem_eq(call.inputs[1].tensor.data, "\7\10", 2);
}
