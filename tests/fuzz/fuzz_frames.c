/* What a client sends to the daemon's socket. The answers must be good frames. */
#include "protocol/frame.h"
#include "tests/fuzz/served.h"
#include "tests/fuzz/target.h"

FUZZ_MUTATOR(fuzz_mutate_words);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The daemon parses within a larger buffer, where a read past the end would not show. */
    struct frame frame;
    struct error err = {0};
    for (size_t at = 0; frame_parse(data + at, size - at, &frame, &err) == FRAME_PARSED &&
                        frame.size_bytes < size - at;)
        at += frame.size_bytes;

    SCOPED(buffer) answer = {0};
    served_talk(SERVED_SOCKET, data, size, &answer);
    for (size_t at = 0; at < answer.size; at += frame.size_bytes) {
        enum frame_verdict verdict = frame_parse(answer.data + at, answer.size - at, &frame, &err);
        if (verdict == FRAME_SHORT)
            break;
        FUZZ_CHECK(verdict == FRAME_PARSED && frame.numbers[FIELD_CODE] != ERROR_INTERNAL);
    }
    return 0;
}
