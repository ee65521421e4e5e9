#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "protocol/envelope.h"
#include "protocol/infer_json.h"
#include "protocol/json_string.h"
#include "tests/support/test.h"

/* A body, in memory that ends with it, and what came of it. */
struct trial {
    struct budget budget;
    struct infer_limits limits;
    char *body;
    size_t size;
    struct infer_call call;
    struct error err;
};

static void trial_init(struct trial *t)
{
    *t = (struct trial){
        .budget = {.limit_bytes = 1 << 30, .setting = "the memory setting"},
        .limits = {16, 1 << 20, &t->budget},
    };
}

static void trial_clear(struct trial *t)
{
    infer_call_clear(&t->call);
    free(MOVE(t->body));
    if (t->budget.used_bytes != 0)
        ck_abort_msg("%zu bytes stay charged", (size_t)t->budget.used_bytes);
}

/* The JSON is written with ' for ", which is easier to read in C. */
static bool decode_binary(struct trial *t, const char *json, const void *tail, size_t tail_size)
{
    trial_clear(t);
    size_t head_size = strlen(json);
    t->size = head_size + tail_size;
    t->body = malloc(MAX(t->size, 1));
    for (size_t i = 0; i < head_size; i++)
        t->body[i] = json[i] == '\'' ? '"' : json[i];
    memcpy(t->body + head_size, tail, tail_size);
    return infer_call_decode(&t->call, t->body, t->size, head_size, &t->limits, &t->err);
}

static bool decode(struct trial *t, const char *json)
{
    return decode_binary(t, json, "", 0);
}

static bool decode_tensor(struct trial *t, const char *type, const char *shape, const char *data)
{
    SCOPED(buffer) json = {0};
    buffer_printf(&json, "{'inputs':[{'name':'x','datatype':'%s','shape':%s,'data':%s}]}", type,
                  shape, data);
    return decode(t, json.data);
}

#define ASSERT_REFUSED(t, call, error_code, words)                  \
    do {                                                            \
        ck_assert_msg(!(call), "accepted, but expected %s", words); \
        ASSERT_MENTIONS((t).err.message, words);                    \
        ck_assert_int_eq((t).err.code, error_code);                 \
    } while (0)

static const int32_t one_to_six[] = {1, 2, 3, 4, 5, 6};

static const char full_request[] =
    "{'model_name':'m','id':'caf\\u00e9','parameters':{'timeout':250,'priority':2,'own':1e300,"
    "'binary_data_output':true,'sequence_id':0,'sequence_end':false},"
    "'inputs':[{'data':[[1,2,3],[4,5,6]],'shape':[2,3],'name':'a','datatype':'INT32'},"
    "{'name':'b','datatype':'FP32','shape':[2],'data':['NaN',-1.5e0]}],"
    "'outputs':[{'name':'y'},{'name':'z','parameters':{'binary_data':false}}]}";

TEST(every_member_of_a_request_arrives)
{
    SCOPED(trial) t;
    trial_init(&t);
    ASSERT_OK(decode(&t, full_request), t.err);
    ck_assert_str_eq(t.call.id, "caf\xc3\xa9");
    ck_assert(t.call.parameters.timeout_us == 250 && t.call.parameters.priority == 2 &&
              t.call.parameters.binary_outputs);
    ck_assert(t.call.n_inputs == 2 && t.call.n_outputs == 2 && !t.call.borrows_body);
    const struct tensor *a = &t.call.inputs[0].tensor, *b = &t.call.inputs[1].tensor;
    ck_assert_str_eq(t.call.inputs[0].name, "a");
    ck_assert(a->dtype == DTYPE_I32 && shape_equal(&a->shape, &(struct shape){2, {2, 3}}));
    ck_assert_mem_eq(a->data, one_to_six, sizeof one_to_six);
    ck_assert_float_nan(((float *)b->data)[0]);
    ck_assert_float_eq(((float *)b->data)[1], -1.5F);
    ck_assert_str_eq(t.call.outputs[1].name, "z");
    ck_assert(t.call.outputs[0].binary && !t.call.outputs[1].binary);
}

TEST(a_request_reads_the_same_however_it_is_written)
{
    static const char *const bodies[] = {
        "\xef\xbb\xbf{'inputs':[{'name':'x','datatype':'INT32','shape':[6],'data':[1,2,3,4,5,6]}]}",
        "\r\n{ 'inputs' :\t[ { 'data' :\r\n[ [ 1 , 2 ,\r\n3 ] , [ 4,5,6 ]\n] ,\n'name' : 'x' ,"
        " 'shape' : [ 2.0 , 3 ] , 'datatype' : 'INT32' } ] }\r\n",
        "{'id':null,'outputs':null,'parameters':null,'inputs':[{'name':'x','parameters':null,"
        "'datatype':'INT32','shape':[1,6],'data':[1.0,2,3,4,5,6e0]}]}",
        "{'\\u0069nputs':[{'name':'x','datatype':'INT32','shape':[6],'d\\u0061ta':[1,2,3,4,5,6]}]}",
        "{'other':[{'data':[9]}],'data':[9],'id':'\\'data\\':[','inputs':[{'name':']}\\\\',"
        "'parameters':{'data':[9],'big':18446744073709551615},'datatype':'INT32','shape':[6],"
        "'data':[1,2,3,4,5,6],'dat':[9],'datas':[9]}]}",
    };
    SCOPED(trial) t;
    trial_init(&t);
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        ASSERT_OK(decode(&t, bodies[i]), t.err);
        ck_assert_mem_eq(t.call.inputs[0].tensor.data, one_to_six, sizeof one_to_six);
    }
}

TEST(nesting_may_merge_or_split_axes_but_not_reorder_them)
{
    SCOPED(trial) t;
    trial_init(&t);
    ASSERT_OK(decode_tensor(&t, "INT32", "[1,2,3]", "[[1,2,3,4,5,6]]"), t.err);
    ASSERT_OK(decode_tensor(&t, "INT32", "[1,6]", "[[1,2],[3,4],[5,6]]"), t.err);
    ASSERT_OK(decode_tensor(&t, "INT32", "[1,2,3,1]", "[[1,2,3],[4,5,6]]"), t.err);
    ck_assert_mem_eq(t.call.inputs[0].tensor.data, one_to_six, sizeof one_to_six);
    ASSERT_REFUSED(t, decode_tensor(&t, "INT32", "[2,3]", "[[1,2],[3,4],[5,6]]"), ERROR_INVALID,
                   "nested as [3,2], but the shape is [2,3]");
}

TEST(scalars_and_empty_tensors_are_valid)
{
    SCOPED(trial) t;
    trial_init(&t);
    ASSERT_OK(decode_tensor(&t, "INT8", "[]", "[-7]"), t.err);
    ck_assert_int_eq(*(int8_t *)t.call.inputs[0].tensor.data, -7);
    ASSERT_OK(decode_tensor(&t, "BOOL", "[]", "true"), t.err);
    ck_assert_int_eq(*(uint8_t *)t.call.inputs[0].tensor.data, 1);
    ASSERT_OK(decode_tensor(&t, "FP32", "[0,3]", "[]"), t.err);
    ASSERT_OK(decode_tensor(&t, "FP32", "[2,0,5]", "[[],[ ]]"), t.err);
    ck_assert_ptr_nonnull(t.call.inputs[0].tensor.data);
}

TEST_ROUNDS(long_nested_data_is_found_and_read_whole, 20)
{
    int rows = (int)test_random_int(1, 60), columns = (int)test_random_int(1, 90);
    SCOPED(buffer) json = {0};
    buffer_puts(&json, "{'inputs':[{'data':[");
    for (int i = 0; i < rows * columns; i++) {
        buffer_puts(&json, i % columns ? "," : i ? "],[" : "[");
        buffer_printf(&json, i % 97 == round ? "'Infinity'" : "%d", i);
    }
    buffer_printf(&json, "]],'name':'x','shape':[%d,%d],'datatype':'FP32'}]}", rows, columns);
    SCOPED(trial) t;
    trial_init(&t);
    ASSERT_OK(decode(&t, json.data), t.err);
    const float *data = t.call.inputs[0].tensor.data;
    for (int i = 0; i < rows * columns; i++)
        if (data[i] != (i % 97 == round ? __builtin_inff() : (float)i))
            ck_abort_msg("element %d is %g", i, data[i]);
}

TEST(a_bad_tensor_is_refused_with_the_position)
{
    static const struct {
        const char *type, *shape, *data, *words;
    } cases[] = {
        {"INT8", "[2,2]", "[[1,2],[3]]", "input 'x': data[1]: the nesting is ragged"},
        {"INT8", "[2,2]", "[[1],[2,3,4]]", "data[1]: the nesting is ragged: the array has 3"},
        {"INT8", "[2,2]", "[[1,2],3,4]", "data[1]: the nesting is ragged: expected an array"},
        {"INT8", "[2,2]", "[1,2,[3,4]]", "data[2]: the nesting is ragged: expected a value"},
        {"INT8", "[2,2]", "[[1,2],[3,128]]",
         "data[1][1]: expected an integer in the range of INT8"},
        {"UINT8", "[2]", "[1,2.5]", "0 to 255, not '2.5'"},
        {"FP16", "[1]", "[1e5]", "data[0]: 1e5 is beyond the range of FP16"},
        {"FP32", "[2]", "[1,null]", "data[1]: expected a number for FP32, not 'null'"},
        {"FP32", "[2]", "[1,2,]", "data[2]: expected a number"},
        {"FP32", "[2]", "[1 2]", "data[0]: expected ',' or ']'"},
        {"FP32", "[]", "1x", "data: expected ',' or '}'"},
        {"FP32", "[1]", "'AAAA'", "data: expected a number for FP32, not '\"AAAA\"'"},
        {"FP32", "[1]", "{'b64':'AAAA'}", "\"data\" must be an array"},
        {"FP32", "[1]", "null", "\"data\" is missing"},
        {"FP32", "[1]", "[[1]", "does not end"},
        {"BOOL", "[1]", "[1]", "expected true or false"},
        {"FP32", "[2,2]", "[1,2,3]", "data has 3 elements, but shape [2,2] needs 4"},
        {"FP32", "[2,2]", "[1,2,3,4,5]", "data has 5 elements"},
        {"FP32", "[0]", "1", "data has 1 element"},
        {"FP32", "[1000000,1000000]", "[1]", "needs 1000000000000"},
        {"FP32", "[1]", "[[[[[[[[[1]]]]]]]]]", "deeper than the highest rank, 8"},
        {"FP32", "[1,1,1,1,1,1,1,1,1]", "[1]", "rank 9"},
        {"FP32", "[-1,2]", "[1,2]", "shape[0] is negative (-1)"},
        {"FP32", "[1,1.5]", "[1]", "shape[1] must be a whole number"},
        {"FP32", "['1']", "[1]", "shape[0] must be a whole number, not a string"},
        {"FP32", "[18446744073709551617]", "[1]", "shape[0] is too large"},
        {"FP32", "[0,4294967296,4294967296]", "[]", "overflows"},
        {"FP32", "1", "[1]", "\"shape\" must be an array, not a number"},
        {"float32", "[1]", "[1]", "'float32' is none of BOOL, UINT8"},
        {"BYTES", "[2]", "[']}']", "data has 1 elements, but shape [2] needs 2"},
        {"BYTES", "[2]", "['a',1]", "data[1]: expected a string or {\"b64\""},
        {"BYTES", "[2]", "['',{'b64':'a*'}]", "element 1: the text is not base64"},
        {"BYTES", "[1]", "['ab\\ud83d']", "not valid JSON at its byte 2"},
        {"BYTES", "[1]", "['\\ude00']", "not valid JSON at its byte 0"},
        {"BYTES", "[1]", "['\\u12']", "not valid JSON at its byte 0"},
        {"BYTES", "[1]", "['\xff\xd8']", "send bytes that are no text as {\"b64\""},
        {"FP32", "[1]", "[{'b64':'AAAAAA=='}]", "data[0]"},
    };
    SCOPED(trial) t;
    trial_init(&t);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_REFUSED(t, decode_tensor(&t, cases[i].type, cases[i].shape, cases[i].data),
                       ERROR_INVALID, cases[i].words);
    ASSERT_OK(decode_tensor(&t, "FP32", "[1,1,1,1,1,1,1,1]", "[[[[[[[[1]]]]]]]]"), t.err);
}

#define INPUT_X "{'name':'x','datatype':'INT8','shape':[3],'data':[100,101,102]}"

TEST(a_bad_request_is_refused_with_the_cause)
{
    static const struct {
        const char *json, *words;
    } cases[] = {
        {"", "the body is empty"},
        {"[1]", "must be a JSON object"},
        {"\xff\xfe{", "UTF-16"},
        {"{'instances':[1]}", "\"inputs\" is missing"},
        {"{'inputs':{'x':{'data':[1]}}}", "\"inputs\" must be an array, not an object"},
        {"{'inputs':[[1]]}", "inputs[0] must be an object"},
        {"{'inputs':[" INPUT_X ",{}]}", "inputs[1]: \"name\" is missing"},
        {"{'inputs':[" INPUT_X "," INPUT_X "]}", "input 'x' is given more than once"},
        {"{'inputs':[],'outputs':[{'name':'y'},{'name':'y'}]}", "output 'y' is given more than"},
        {"{'inputs':[{'data':[1],'data':[2]}]}", "duplicate object key"},
        {"{'inputs':[],'id':'a\\u0000'}", "a string may not hold \\u0000"},
        {"{'inputs':[],'id':7}", "\"id\" must be a string, not a number"},
        {"{'inputs':[],'id':'\xc0\xaf'}", "unable to decode byte 0xc0"},
        {"{'inputs':[],'parameters':{'timeout':-1}}", "\"timeout\" must be a whole number"},
        {"{'inputs':[],'parameters':{'binary_data_output':'yes'}}", "must be a boolean"},
        {"{'inputs':[" INPUT_X "];}", "invalid JSON at byte 76"},
        {"{'inputs':[]}\1[[[[[[[[[[[[[[[[[[[[", "need the header Inference-Header-Content-Length"},
        {"\x89PNG[[[[[[[[[[[[[[[[[[[[", "the body is not JSON"},
        {"\xef\xbb\xbf{;", "invalid JSON at byte 5"},
    };
    SCOPED(trial) t;
    trial_init(&t);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_REFUSED(t, decode(&t, cases[i].json), ERROR_INVALID, cases[i].words);
}

TEST(bytes_come_as_strings_or_as_base64)
{
    static const char raw[] = "\0\0\0\0"
                              "\5\0\0\0]}\"\\\n"
                              "\x0b\0\0\0\0A\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80"
                              "\4\0\0\0\xff\xd8\xff\0";
    SCOPED(trial) t;
    trial_init(&t);
    ASSERT_OK(
        decode_tensor(&t, "BYTES", "[2,2]",
                      "[['', ']}\\'\\\\\\n'], ['\\u0000\\u0041\\u00E9\xe2\x82\xac\\ud83d\\ude00',"
                      " { 'b64' : '\\/9j/AA==' }]]"),
        t.err);
    ck_assert_uint_eq(t.call.inputs[0].raw.size, sizeof raw - 1);
    ck_assert_mem_eq(t.call.inputs[0].raw.data, raw, sizeof raw - 1);
    ASSERT_OK(decode_tensor(&t, "BYTES", "[]", "''"), t.err);
    ck_assert_uint_eq(t.call.inputs[0].raw.size, 4);
}

TEST(parameters_in_the_wrong_place_are_not_ignored)
{
    SCOPED(trial) t;
    trial_init(&t);
    ASSERT_REFUSED(t, decode(&t, "{'inputs':[{'name':'x','parameters':{'classification':3}}]}"),
                   ERROR_INVALID, "input 'x': parameter \"classification\"");
    ASSERT_REFUSED(t, decode(&t, "{'inputs':[],'parameters':{'shared_memory_region':'r'}}"),
                   ERROR_INVALID, "shared_memory_region");
}

#define BINARY_INPUT(name, type, shape, size)                 \
    "{'name':'" name "','datatype':'" type "','shape':" shape \
    ",'parameters':{'binary_data_size':" size "}}"

TEST_ROUNDS(binary_tensors_are_borrowed_where_aligned_and_copied_elsewhere, 4)
{
    char json[512], tail[1 + sizeof one_to_six] = {1};
    memcpy(tail + 1, one_to_six, sizeof one_to_six);
    snprintf(json, sizeof json, "{'inputs':[%s,%s,%s]}%*s", BINARY_INPUT("a", "BOOL", "[]", "1"),
             INPUT_X, BINARY_INPUT("b", "INT32", "[6]", "24"), round, "");
    SCOPED(trial) t;
    trial_init(&t);
    ASSERT_OK(decode_binary(&t, json, tail, sizeof tail), t.err);
    const char *in_body = t.body + strlen(json) + 1;
    const void *data = t.call.inputs[2].tensor.data;
    ck_assert(t.call.borrows_body && (uintptr_t)data % 4 == 0);
    ck_assert_int_eq(data == in_body, (uintptr_t)in_body % 4 == 0);
    ck_assert_mem_eq(data, one_to_six, sizeof one_to_six);
    ck_assert_mem_eq(t.call.inputs[1].tensor.data, "def", 3);
}

TEST(wrong_binary_lengths_are_refused)
{
    static const struct {
        const char *input, *tail, *words;
    } cases[] = {
        {BINARY_INPUT("x", "INT16", "[2]", "4"), "abc", "only 3 bytes are left"},
        {BINARY_INPUT("x", "INT16", "[2]", "4"), "abcde", "1 bytes after the JSON are left over"},
        {BINARY_INPUT("x", "INT16", "[2]", "2"), "ab", "INT16 of shape [2] needs 4 bytes"},
        {BINARY_INPUT("x", "INT16", "[2]", "-4"), "abcd", "must be a whole number"},
        {BINARY_INPUT("x", "INT16", "[2]", "18446744073709551620"), "abcd", "needs 4 bytes"},
        {BINARY_INPUT("x", "INT8", "[1000000000000]", "1000000000000"), "a", "only 1 bytes"},
        {BINARY_INPUT("x", "INT8", "[1],'data':[1]", "1"), "a", "not both"},
        {BINARY_INPUT("x", "BOOL", "[2]", "2"), "\1\2", "element 1 is 2"},
    };
    SCOPED(trial) t;
    trial_init(&t);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char json[512];
        snprintf(json, sizeof json, "{'inputs':[%s]}", cases[i].input);
        ASSERT_REFUSED(t, decode_binary(&t, json, cases[i].tail, strlen(cases[i].tail)),
                       ERROR_INVALID, cases[i].words);
    }
    ASSERT_REFUSED(t, infer_call_decode(&t.call, "{}", 2, 3, &t.limits, &t.err), ERROR_INVALID,
                   "is 3, but the body has only 2 bytes");
    ASSERT_REFUSED(t, decode_binary(&t, "", "raw", 3), ERROR_INVALID, "raw request");
}

TEST(each_limit_admits_its_value_and_refuses_one_more)
{
    SCOPED(trial) t;
    trial_init(&t);
    t.limits.max_depth = 4;
    ASSERT_OK(decode(&t, "{'inputs':[],'a':[[[]]]}"), t.err);
    ASSERT_REFUSED(t, decode(&t, "{'inputs':[],'a':[[[{}]]]}"), ERROR_INVALID,
                   "--max-json-depth is 4");

    const char *binary = "{'inputs':[" BINARY_INPUT("x", "INT8", "[3]", "3") "]}";
    t.limits.max_tensor_bytes = 3;
    ASSERT_OK(decode(&t, "{'inputs':[" INPUT_X "]}"), t.err);
    ASSERT_OK(decode_binary(&t, binary, "abc", 3), t.err);
    t.limits.max_tensor_bytes = 2;
    ASSERT_REFUSED(t, decode(&t, "{'inputs':[" INPUT_X "]}"), ERROR_TOO_LARGE, "--max-tensor-size");
    ASSERT_REFUSED(t, decode_binary(&t, binary, "abc", 3), ERROR_TOO_LARGE, "--max-tensor-size");

    SCOPED(buffer) padded = {0};
    buffer_printf(&padded, "%-*s", ENVELOPE_MAX_BYTES, "{'inputs':[]}");
    ASSERT_OK(decode(&t, padded.data), t.err);
    buffer_puts(&padded, " ");
    ASSERT_REFUSED(t, decode(&t, padded.data), ERROR_TOO_LARGE, "larger than 1048576 bytes");
}

TEST(tensors_are_charged_while_the_call_lives)
{
    enum { COUNT = 20000 };
    SCOPED(buffer) data = {0};
    for (int i = 0; i < COUNT; i++)
        buffer_puts(&data, i ? ",0" : "[0");
    buffer_puts(&data, "]");
    SCOPED(trial) t;
    trial_init(&t);
    ASSERT_OK(decode_tensor(&t, "FP64", "[20000]", data.data), t.err);
    ck_assert(t.budget.used_bytes >= COUNT * 8 && t.budget.used_bytes < COUNT * 8 + 1000);
    t.budget.limit_bytes = COUNT * 8 - 1;
    ASSERT_REFUSED(t, decode_tensor(&t, "FP64", "[20000]", data.data), ERROR_TOO_LARGE,
                   "the memory setting");
    t.budget.limit_bytes = 1000;
    ASSERT_REFUSED(t, decode(&t, full_request), ERROR_TOO_LARGE, "parsing the request's JSON");
}

TEST(any_allocation_may_fail)
{
    SCOPED(trial) t;
    trial_init(&t);
    int failures = 0;
    for (;; failures++) {
        mem_fail_allocation(mem_allocation_count() + (uint64_t)failures + 1);
        if (decode(&t, full_request))
            break;
        ck_assert_int_eq(t.err.code, ERROR_NO_MEMORY);
    }
    mem_fail_allocation(0);
    ck_assert_int_gt(failures, 4);
}

TEST(a_body_cut_anywhere_is_refused)
{
    SCOPED(trial) t;
    trial_init(&t);
    for (size_t size = 0; size < strlen(full_request); size++) {
        AUTO_FREE char *cut = mem_strndup(full_request, size);
        ck_assert(!decode(&t, cut) && t.err.code == ERROR_INVALID);
    }
}

TEST(a_damaged_body_is_accepted_only_if_it_is_still_json)
{
    static const char hazards[] = "[]{}\":,\\ -.e019\xff";
    SCOPED(trial) t;
    trial_init(&t);
    int accepted = 0;
    for (int i = 0; i < 20000; i++) {
        char json[sizeof full_request];
        memcpy(json, full_request, sizeof json);
        memset(strstr(json, "'NaN'"), '1', 5); /* damage could make that a bare word */
        for (int64_t n = test_random_int(1, 3); n > 0; n--)
            json[test_random() % (sizeof json - 1)] = hazards[test_random() % (sizeof hazards - 1)];
        if (!decode(&t, json))
            continue;
        accepted++;
        json_t *tree = json_loadb(t.body, t.size, JSON_DECODE_INT_AS_REAL, NULL);
        ck_assert_msg(tree, "accepted %s", json);
        json_decref(tree);
    }
    ck_assert_int_gt(accepted, 100);
}

TEST(a_reply_has_the_form_that_clients_expect)
{
    float reals[] = {0.1F, -__builtin_inff()};
    uint8_t flag = 1;
    const struct infer_output outputs[] = {
        {"a\"", {DTYPE_F32, {2, {1, 2}}, {(char *)reals, sizeof reals}}, .binary = false},
        {"b", {DTYPE_F32, {1, {2}}, {(char *)reals, sizeof reals}}, .binary = true},
        {"c", {DTYPE_BOOL, {0, {0}}, {(char *)&flag, 1}}, .binary = false},
        {"d", {DTYPE_I64, {2, {0, 3}}, {NULL, 0}}, .binary = false},
    };
    struct infer_answer answer = {"m", "1", "7", outputs, COUNT_OF(outputs)};
    struct error err;
    SCOPED(buffer) out = {0};
    ASSERT_OK(infer_answer_encode(&answer, &out, &err), err);
    ck_assert_uint_le(out.capacity, infer_answer_max_bytes(&answer) + 1);
    for (char *c = out.data; (c = strchr(c, '"'));)
        *c = '\'';
    ck_assert_str_eq(
        out.data, "{'model_name':'m','model_version':'1','id':'7','outputs':["
                  "{'name':'a\\'','datatype':'FP32','shape':[1,2],'data':[0.1,'-Infinity']},"
                  "{'name':'b','datatype':'FP32','shape':[2],'parameters':{'binary_data_size':8}},"
                  "{'name':'c','datatype':'BOOL','shape':[],'data':[true]},"
                  "{'name':'d','datatype':'INT64','shape':[0,3],'data':[]}]}");
}

TEST(any_bytes_make_a_valid_string_and_valid_text_is_kept)
{
    static const char bytes[] =
        "a\"\\\n\x01\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xef\xf0\xf4\xf5";
    for (int i = 0; i < 50000; i++) {
        char text[6] = "";
        for (int at = 0; at <= i % 5; at++)
            text[at] = bytes[test_random() % (sizeof bytes - 1)];
        SCOPED(buffer) out = {0};
        json_string_print(&out, text);
        json_t *read = json_loads(out.data, JSON_DECODE_ANY, NULL), *valid = json_string(text);
        if (!read || (valid && !json_equal(read, valid)))
            ck_abort_msg("%s is wrong", out.data);
        json_decref(read);
        json_decref(valid);
    }
}
