/* An infer request's body. What is accepted must come back the same from its own JSON. */
#include <string.h>

#include "base/mem.h"
#include "protocol/infer_json.h"
#include "protocol/strings_json.h"
#include "protocol/tensor_json.h"
#include "tests/fuzz/target.h"

static void check_round_trip(const struct tensor *tensor)
{
    SCOPED(buffer) text = {0};
    SCOPED(buffer) text_again = {0};
    struct error err;
    AUTO_FREE void *elements = mem_aligned(tensor_bytes(tensor));
    struct tensor copy = {tensor->dtype, tensor->shape, elements};
    tensor_json_print(&text, tensor);
    FUZZ_CHECK(elements && !text.failed && text.size <= tensor_json_max_length(tensor));
    FUZZ_CHECK(tensor_json_scan(text.data, text.data + text.size, &copy, &err));
    tensor_json_print(&text_again, &copy);
    FUZZ_CHECK(!text_again.failed && strcmp(text.data, text_again.data) == 0);
}

static void check_strings(const struct infer_input *input)
{
    struct error err = {0};
    if (!byte_strings_check(input->raw, &input->tensor.shape, &err)) {
        FUZZ_CHECK(!input->allocation); /* what came as JSON was written by us */
        fuzz_check_error(&err);
        return;
    }
    SCOPED(buffer) text = {0};
    strings_json_print(&text, input->raw);
    FUZZ_CHECK(!text.failed && text.size <= strings_json_max_length(input->raw));
}

/* A zero byte ends the JSON, and binary tensors follow it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *zero = memchr(data, 0, size);
    size_t head_size = zero ? (size_t)(zero - data) : size, body_size = size - (zero != NULL);
    AUTO_FREE char *body = mem_new(body_size, 1);
    FUZZ_CHECK(body);
    memcpy(body, data, head_size);
    memcpy(body + head_size, zero ? zero + 1 : data, body_size - head_size);

    struct budget budget = {.limit_bytes = 16 << 20, .setting = "the budget"};
    struct infer_limits limits = {128, 1 << 20, &budget};
    struct infer_call call = {0};
    struct error err = {0};
    if (!infer_call_decode(&call, body, body_size, head_size, &limits, &err))
        fuzz_check_error(&err);
    for (size_t i = 0; i < call.n_inputs; i++) {
        if (call.inputs[i].raw.data)
            check_strings(&call.inputs[i]);
        else if (call.inputs[i].tensor.data)
            check_round_trip(&call.inputs[i].tensor);
    }
    infer_call_clear(&call);
    FUZZ_CHECK(budget.used_bytes == 0);
    return 0;
}
