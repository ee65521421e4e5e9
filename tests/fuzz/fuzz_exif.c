/* A camera's notes, as any of the image formats carries them. */
#include "daemon/image/exif.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int orientation = exif_orientation(data, size);
    FUZZ_CHECK(orientation >= 1 && orientation <= 8);
    return 0;
}
