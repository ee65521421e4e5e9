#include "daemon/service/classification.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/real.h"
#include "daemon/model/model_config.h"

/* Holds the largest double as %f, an index and the colons. */
enum { NUMBERS_BYTES = 352 };
/* Each takes a microsecond or two, on a thread that other requests need. */
enum { MAX_ITEMS = 1 << 18 };

struct candidate {
    uint64_t key; /* orders as the value does */
    size_t index;
};

struct scores {
    const struct tensor *tensor;
    size_t rows, columns, kept;
    struct candidate *best; /* `kept` for each row */
};

static ALWAYS_INLINE uint64_t bits_at(const struct tensor *tensor, size_t size_bytes, size_t at)
{
    switch (size_bytes) {
    case 1:
        return ((const uint8_t *)tensor->data)[at];
    case 2:
        return ((const uint16_t *)tensor->data)[at];
    case 4: {
        uint32_t bits;
        memcpy(&bits, (const char *)tensor->data + at * sizeof bits, sizeof bits);
        return bits;
    }
    default: {
        uint64_t bits;
        memcpy(&bits, (const char *)tensor->data + at * sizeof bits, sizeof bits);
        return bits;
    }
    }
}

/* Floats are compared by their bits, as a worker's thread takes subnormal numbers for zero. NaN
 * comes last, and the two zeros are equal. */
static ALWAYS_INLINE uint64_t key_of(enum dtype dtype, uint64_t sign, uint64_t bits)
{
    static const uint64_t infinities[DTYPE_COUNT] = {[DTYPE_F16] = 0x7c00,
                                                     [DTYPE_BF16] = 0x7f80,
                                                     [DTYPE_F32] = 0x7f800000,
                                                     [DTYPE_F64] = 0x7ff0000000000000};
    if (!dtype_is_float(dtype))
        return dtype_is_signed_integer(dtype) ? bits ^ sign : bits;
    uint64_t magnitude = bits & ~sign;
    if (magnitude > infinities[dtype])
        return 0;
    return bits & sign ? sign - magnitude : sign + magnitude;
}

static uint64_t sign_bit(size_t size_bytes)
{
    return UINT64_C(1) << (size_bytes * 8 - 1);
}

static bool is_worse(struct candidate a, struct candidate b)
{
    return a.key < b.key || (a.key == b.key && a.index > b.index);
}

/* The heap has its worst at the top. */
static void sift_down(struct candidate *heap, size_t count, size_t at, struct candidate item)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], item))
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

static void choose_best(const struct scores *scores, size_t row)
{
    const struct tensor *tensor = scores->tensor;
    size_t size_bytes = dtype_size(tensor->dtype), kept = scores->kept;
    uint64_t sign = sign_bit(size_bytes);
    struct candidate *heap = scores->best + row * kept;
    for (size_t i = 0; i < scores->columns; i++) {
        uint64_t bits = bits_at(tensor, size_bytes, row * scores->columns + i);
        struct candidate item = {key_of(tensor->dtype, sign, bits), i};
        if (i < kept)
            sift_down(heap, kept, kept - 1 - i, item);
        else if (item.key > heap[0].key)
            sift_down(heap, kept, 0, item);
    }
    for (size_t count = kept; count-- > 1;) {
        struct candidate last = heap[count];
        heap[count] = heap[0];
        sift_down(heap, count, 0, last);
    }
}

static size_t print_numbers(const struct scores *scores, size_t item, char text[NUMBERS_BYTES])
{
    const struct tensor *tensor = scores->tensor;
    struct candidate best = scores->best[item];
    int length;
    if (dtype_is_float(tensor->dtype)) {
        double value = real_at(tensor, item / scores->kept * scores->columns + best.index);
        length = snprintf(text, NUMBERS_BYTES, "%f:%zu", isnan(value) ? NAN : value, best.index);
    } else if (dtype_is_signed_integer(tensor->dtype)) {
        int64_t value = (int64_t)(best.key - sign_bit(dtype_size(tensor->dtype)));
        length = snprintf(text, NUMBERS_BYTES, "%" PRId64 ":%zu", value, best.index);
    } else {
        length = snprintf(text, NUMBERS_BYTES, "%" PRIu64 ":%zu", best.key, best.index);
    }
    return (size_t)length;
}

/* Returns the size of the raw form, and writes it too unless `out` is NULL. */
static size_t print_all(const struct scores *scores, const struct version *version,
                        size_t port_index, char *out)
{
    size_t total_bytes = 0;
    for (size_t i = 0; i < scores->rows * scores->kept; i++) {
        char numbers[NUMBERS_BYTES];
        size_t length = print_numbers(scores, i, numbers);
        const char *label = version_label(version, port_index, scores->best[i].index);
        size_t label_length = label ? strlen(label) : 0;
        if (label_length)
            numbers[length++] = ':';
        if (out) {
            char *at =
                byte_strings_put_length(out + total_bytes, (uint32_t)(length + label_length));
            memcpy(mempcpy(at, numbers, length), label ? label : "", label_length);
        }
        total_bytes += LENGTH_PREFIX_BYTES + length + label_length;
    }
    return total_bytes;
}

bool classification_compute(struct request *request, struct reply_output *output, struct error *err)
{
    const struct shape *shape = &output->tensor.shape;
    const struct version *version = request->version;
    size_t port_index = request_output_index(request, output);
    bool is_batched = shape->rank > 0 && model_config_max_batch_size(version) > 0;
    struct scores scores = {
        .tensor = &output->tensor,
        .rows = is_batched ? (size_t)shape->dims[0] : 1,
        .columns = shape_span(shape, is_batched, shape->rank),
    };
    scores.kept = (size_t)MIN(output->n_classes, scores.columns);
    if (scores.rows * scores.kept > MAX_ITEMS)
        return error_set(err, ERROR_TOO_LARGE,
                         "classification would give %zu items, but the most is %d; ask for fewer, "
                         "or for the tensor",
                         scores.rows * scores.kept, MAX_ITEMS);
    scores.best = request_allocate(request, scores.rows * scores.kept * sizeof *scores.best, err);
    if (!scores.best)
        return false;
    for (size_t row = 0; scores.kept && row < scores.rows; row++)
        choose_best(&scores, row);

    size_t size_bytes = print_all(&scores, version, port_index, NULL);
    char *raw = request_allocate(request, size_bytes, err);
    if (!raw)
        return false;
    print_all(&scores, version, port_index, raw);
    output->classes = (struct wire_tensor){
        .shape = is_batched ? (struct shape){2, {shape->dims[0], (int64_t)scores.kept}}
                            : (struct shape){1, {(int64_t)scores.kept}},
        .raw = {raw, size_bytes},
    };
    return true;
}
