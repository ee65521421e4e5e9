/* ONNX files: import, compile, bind and run. */
#include "tests/fuzz/model.h"
#include "tests/fuzz/target.h"

FUZZ_MUTATOR(fuzz_mutate_protobuf);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_model(data, size);
    return 0;
}
