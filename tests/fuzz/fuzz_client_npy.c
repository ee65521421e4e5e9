/* The .npy files that inferctl reads. */
#include "base/mem.h"
#include "client/ctl/npy.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tensor tensor = {0};
    struct error err = {0};
    if (!npy_read(fuzz_file(data, size), &tensor, &err)) {
        fuzz_check_error(&err);
        return 0;
    }
    FUZZ_CHECK(shape_is_valid(&tensor.shape) && tensor_bytes(&tensor) < size);
    fuzz_touch(tensor.data, tensor_bytes(&tensor));
    mem_free(tensor.data);
    return 0;
}
