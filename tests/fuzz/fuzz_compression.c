/* A compressed body, and an Accept-Encoding. Any bytes must also come back from being deflated. */
#include <string.h>

#include "base/mem.h"
#include "daemon/util/compression.h"
#include "tests/fuzz/target.h"

enum { LIMIT_BYTES = 1 << 18 };

static void check_round_trip(struct budget *budget, enum coding coding, const void *data,
                             size_t size)
{
    SCOPED(coded) packed = {.budget = budget};
    SCOPED(coded) plain = {.budget = budget};
    struct error err;
    const struct iovec pieces[] = {{(void *)data, size / 3},
                                   {(char *)data + size / 3, size - size / 3}};
    FUZZ_CHECK(coded_deflate(&packed, coding, pieces, COUNT_OF(pieces), &err));
    FUZZ_CHECK(coded_inflate(&plain, coding, packed.data, packed.size, size, "the size", &err));
    FUZZ_CHECK(plain.size == size && memcmp(plain.data, data, size) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    AUTO_FREE char *header = mem_strndup((const char *)data, size);
    enum coding coding;
    FUZZ_CHECK(header && coding_name(coding_read_acceptance(header).best));
    FUZZ_CHECK(!coding_parse(header, &coding) || coding_name(coding));

    struct budget budget = {.limit_bytes = 64 << 20, .setting = "the budget"};
    struct coded plain = {.budget = &budget, .padding = size % MEM_ALIGNMENT};
    struct error err = {0};
    coding = data[0] == 0x1f ? CODING_GZIP : CODING_DEFLATE;
    if (coded_inflate(&plain, coding, data, size, LIMIT_BYTES, "the limit", &err))
        check_round_trip(&budget, coding, plain.data, plain.size);
    else
        fuzz_check_error(&err);
    FUZZ_CHECK(plain.size <= LIMIT_BYTES);
    coded_clear(&plain);
    check_round_trip(&budget, coding, data, size);
    FUZZ_CHECK(budget.used_bytes == 0);
    return 0;
}
