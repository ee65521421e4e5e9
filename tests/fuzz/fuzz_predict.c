/* A predict request's body. What is accepted must come back the same from an answer's JSON. */
#include <string.h>

#include "base/mem.h"
#include "protocol/predict_json.h"
#include "tests/fuzz/target.h"

static const struct predict_port ports[] = {
    {"x", "alias", DTYPE_F32},
    {"y", NULL, DTYPE_I64},
    {"z", NULL, DTYPE_BOOL},
};

static void print_inputs(const struct infer_call *call, enum predict_form form, struct buffer *text)
{
    struct infer_output outputs[COUNT_OF(ports)];
    struct infer_answer answer = {.outputs = outputs};
    for (const struct infer_input *in = call->inputs; in < call->inputs + call->n_inputs; in++) {
        const struct tensor *tensor = &in->tensor;
        struct error err;
        FUZZ_CHECK(shape_is_valid(&tensor->shape));
        if (tensor->dtype == DTYPE_NONE)
            FUZZ_CHECK(byte_strings_check(in->raw, &tensor->shape, &err));
        else
            outputs[answer.n_outputs++] = (struct infer_output){
                .name = in->name,
                .tensor = {tensor->dtype, tensor->shape, {tensor->data, tensor_bytes(tensor)}},
            };
    }
    struct error err;
    FUZZ_CHECK(predict_answer_encode(&answer, form, text, &err));
    FUZZ_CHECK(text->size <= predict_answer_max_bytes(&answer, form));
}

static void check_round_trip(const struct infer_call *call, enum predict_form form, size_t n_ports)
{
    SCOPED(buffer) text = {0};
    SCOPED(buffer) body = {0};
    SCOPED(buffer) text_again = {0};
    print_inputs(call, form, &text);
    for (size_t i = 0; i < call->n_inputs; i++)
        if (call->inputs[i].tensor.dtype == DTYPE_NONE)
            return;
    if (call->n_inputs != n_ports)
        return;

    buffer_printf(&body, "{\"%s\"%s", form == PREDICT_ROWS ? "instances" : "inputs",
                  strchr(text.data, ':'));
    struct infer_limits limits = {128, SIZE_MAX, NULL};
    SCOPED(infer_call) again = {0};
    struct error err;
    FUZZ_CHECK(
        predict_call_decode(&again, &form, body.data, body.size, ports, n_ports, &limits, &err));
    print_inputs(&again, form, &text_again);
    FUZZ_CHECK(strcmp(text.data, text_again.data) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct budget budget = {.limit_bytes = 16 << 20, .setting = "the budget"};
    struct infer_limits limits = {128, 1 << 20, &budget};
    for (size_t n_ports = 1; n_ports <= COUNT_OF(ports); n_ports += 2) {
        SCOPED(infer_call) call = {0};
        enum predict_form form;
        struct error err = {0};
        if (predict_call_decode(&call, &form, (const char *)data, size, ports, n_ports, &limits,
                                &err))
            check_round_trip(&call, form, n_ports);
        else
            fuzz_check_error(&err);
    }
    FUZZ_CHECK(budget.used_bytes == 0);
    return 0;
}
