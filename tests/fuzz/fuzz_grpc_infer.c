/* A ModelInfer request, as it arrives in pieces. Its inputs, sent as outputs, must read the same.
 */
#include <string.h>

#include "protocol/grpc/headers.h"
#include "protocol/grpc/infer.h"
#include "protocol/grpc/intake.h"
#include "tests/fuzz/target.h"

FUZZ_MUTATOR(fuzz_mutate_protobuf);

static void receive(struct grpc_intake *intake, const uint8_t *data, size_t size,
                    struct grpc_message *message)
{
    const char prefix[] = {0, (char)(size >> 24), (char)(size >> 16), (char)(size >> 8),
                           (char)size};
    struct error err;
    size_t taken;
    FUZZ_CHECK(grpc_intake_feed(intake, prefix, sizeof prefix, &taken, &err));
    for (size_t at = 0; at < size; at += taken) {
        size_t piece = 1 + fuzz_below(size - at);
        FUZZ_CHECK(grpc_intake_feed(intake, (const char *)data + at, piece, &taken, &err));
        FUZZ_CHECK(taken == piece);
    }
    FUZZ_CHECK(grpc_intake_take(intake, message));
    FUZZ_CHECK(message->size == size && memcmp(message->data, data, size) == 0);
}

static void check_echo(const struct grpc_call *call, const struct infer_input *input)
{
    const struct tensor *tensor = &input->tensor;
    struct byte_string raw = {tensor->data, tensor_bytes(tensor)};
    FUZZ_CHECK((uintptr_t)tensor->data % dtype_size(tensor->dtype) == 0);
    struct grpc_output output = {input->name, {tensor->dtype, tensor->shape, raw}};
    SCOPED(scroll) out = {0};
    grpc_answer_encode(&(struct grpc_answer){"m", "1", call->id, &output, 1, true}, &out);

    SCOPED(buffer) joined = {0};
    for (struct scroll_cursor cursor = {0}; cursor.passed_bytes < scroll_size(&out);) {
        struct iovec run = scroll_next(&out, &cursor, 1 + fuzz_below(5000));
        buffer_append(&joined, run.iov_base, run.iov_len);
    }
    SCOPED(proto_memory) memory = {0};
    struct error err;
    const Oip__StreamResponse *read =
        proto_decode(&memory, &oip__stream_response__descriptor,
                     (struct span){(const uint8_t *)joined.data, joined.size}, &err);
    FUZZ_CHECK(joined.data && read && read->response->n_outputs == 1);
    FUZZ_CHECK(strcmp(read->response->outputs[0]->name, input->name) == 0);
    FUZZ_CHECK(memcmp(joined.data + joined.size - raw.size, raw.data, raw.size) == 0);
}

static void check_refusal(const struct error *err)
{
    fuzz_check_error(err);
    struct grpc_text text;
    grpc_text_escape(&text, err->message);
    for (const char *at = text.text; *at; at++)
        FUZZ_CHECK(*at >= ' ' && *at <= '~');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct budget budget = {.limit_bytes = 64 << 20, .setting = "the budget"};
    struct grpc_intake intake = {.max_bytes = SIZE_MAX, .budget = &budget};
    struct grpc_message message;
    fuzz_seed_by(data, size);
    receive(&intake, data, size, &message);
    grpc_message_clear(&message);

    /* The fuzzer's own copy has no slack in which a read past the end could hide. */
    struct grpc_call call = {.memory.budget = &budget};
    struct error err = {0};
    grpc_infer_is_light((struct span){data, size});
    bool is_sound = grpc_call_decode(&call, (struct span){data, size}, 1 << 20, &err);
    if (!is_sound)
        check_refusal(&err);
    for (size_t i = 0; is_sound && i < call.n_inputs; i++) {
        const struct infer_input *input = &call.inputs[i];
        if (input->tensor.data)
            check_echo(&call, input);
        fuzz_touch(input->raw.data, input->raw.size);
        for (size_t k = 0; input->items && k < shape_count(&input->tensor.shape); k++)
            fuzz_touch(input->items[k].data, input->items[k].size);
    }
    grpc_call_clear(&call);
    FUZZ_CHECK(budget.used_bytes == 0);
    return 0;
}
