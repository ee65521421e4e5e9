#include <string.h>

#include "engine/ops/addressing.h"
#include "engine/ops/copy.h"
#include "kernels/kernels.h"
#include "kernels/wide.h"

enum { X, INDICES, UPDATES };
enum { STRETCH_ELEMENTS = 1 << 16 }; /* between two chances to be cancelled */

static bool check(const struct inference *q, struct error *err)
{
    const struct scatter_attrs *attrs = q->attrs;
    enum dtype dtype = q->in[X]->dtype;
    if (attrs->combines && (dtype == DTYPE_F16 || dtype == DTYPE_BF16))
        return refuse_dtype(dtype, err);
    return check_indices_input(q, err) && check_same_dtype(q->in[X], q->in[UPDATES], err);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct scatter_attrs *attrs = q->attrs;
    const struct type *updates = q->in[UPDATES];
    struct type picked = {.dtype = updates->dtype, .rank = RANK_UNKNOWN};
    if (!addressing_infer(&attrs->addressing, q->in[X], q->in[INDICES], &picked, err))
        return false;
    bool fits = picked.rank == RANK_UNKNOWN || picked.rank == updates->rank;
    for (int axis = 0; fits && axis < picked.rank; axis++)
        fits = !dim_conflict(picked.dims[axis], updates->dims[axis]);
    if (!fits)
        return error_set(err, ERROR_INVALID, "the updates are %s, but the indices address %s",
                         type_text(updates).text, type_text(&picked).text);
    return infer_same_shape(q, err);
}

static void combine(const struct step *step, char *y, const char *updates, size_t count)
{
    enum binary_kind kind = ((const struct scatter_attrs *)step->attrs)->kind;
    enum dtype dtype = step->out->dtype;
    if (dtype == DTYPE_F32 && binary_is_vectorized(kind)) {
        struct binary_operand a = {.at = (const float *)y}, b = {.at = (const float *)updates};
        step->kernels->elementwise.binary_f32((float *)y, a, b, 1, count, kind);
        return;
    }
    for (size_t done = 0, size = dtype_size(dtype); done < count; done += WIDE_CHUNK) {
        union wide a[WIDE_CHUNK], b[WIDE_CHUNK];
        size_t n = MIN(count - done, WIDE_CHUNK);
        wide_load(a, y + done * size, dtype, 1, n);
        wide_load(b, updates + done * size, dtype, 1, n);
        wide_binary(a, b, n, dtype, kind);
        wide_store(y + done * size, dtype, a, dtype, n);
    }
}

static void update_slices(const struct step *step, const char *updates, const size_t *places,
                          size_t count, size_t length)
{
    const struct scatter_attrs *attrs = step->attrs;
    char *y = step->out->data;
    size_t bytes = length * dtype_size(step->out->dtype);
    if (!attrs->combines && bytes == 4) {
        for (size_t i = 0; i < count; i++)
            memcpy(y + places[i] * 4, updates + i * 4, 4);
    } else if (!attrs->combines) {
        for (size_t i = 0; i < count; i++)
            memcpy(y + places[i] * bytes, updates + i * bytes, bytes);
    } else if (attrs->kind == BINARY_ADD && step->out->dtype == DTYPE_F32 && length == 1) {
        for (size_t i = 0; i < count; i++)
            ((float *)y)[places[i]] += ((const float *)updates)[i];
    } else {
        for (size_t i = 0; i < count; i++)
            combine(step, y + places[i] * bytes, updates + i * bytes, length);
    }
}

struct stretch {
    const struct step *step;
    struct addresser *addresser;
    size_t begin, end;
};

static void update_stretch(void *context, void *scratch UNUSED)
{
    const struct stretch *stretch = context;
    const struct tensor *updates = &stretch->step->in[UPDATES];
    size_t length = stretch->addresser->slice_length, places[ADDRESS_CHUNK];
    for (size_t first = stretch->begin; first < stretch->end; first += ADDRESS_CHUNK) {
        size_t count = MIN(stretch->end - first, ADDRESS_CHUNK);
        if (!addresser_locate(stretch->addresser, first, count, places))
            return;
        update_slices(stretch->step,
                      (const char *)updates->data + first * length * dtype_size(updates->dtype),
                      places, count, length);
    }
}

static bool run(const struct step *step, struct error *err)
{
    const struct scatter_attrs *attrs = step->attrs;
    if (step->out->data != step->in[X].data)
        copy_run(step, copy_between(step->out, &step->in[X], &step->out->shape));

    /* Indices may repeat, so one thread applies the updates, in order. */
    struct addresser addresser;
    addresser_init(&addresser, &attrs->addressing, step);
    struct stretch stretch = {.step = step, .addresser = &addresser};
    size_t per_stretch = ceil_div(STRETCH_ELEMENTS, addresser.slice_length);
    for (; stretch.begin < addresser.n_slices && !addresser.has_failed;
         stretch.begin = stretch.end) {
        stretch.end = MIN(stretch.begin + per_stretch, addresser.n_slices);
        if (!step_alone(step, update_stretch, &stretch))
            break;
    }
    return addresser_succeeded(&addresser, err);
}

static int row_axis(const struct node *node, const int *input_axes)
{
    const struct scatter_attrs *attrs = node->attrs;
    int in_picked = addressing_row_axis(&attrs->addressing, node, input_axes);
    return input_axes[X] >= 0 && in_picked >= 0 && in_picked == input_axes[UPDATES] ? input_axes[X]
                                                                                    : ROWS_MIXED;
}

const struct op op_scatter = {
    .name = "Scatter",
    .min_inputs = 3,
    .max_inputs = 3,
    .parameter_inputs = INPUT_BIT(INDICES),
    .in_place_inputs = INPUT_BIT(X),
    ATTRS(struct scatter_attrs,
          ADDRESSING_ATTRS(struct scatter_attrs, addressing.tuples, addressing.axis,
                           addressing.batch_axes),
          ATTR_BOOL(struct scatter_attrs, combines),
          ATTR_ENUM(struct scatter_attrs, kind, binary_kind_name)),
    .check = check,
    .infer = infer,
    .run = run,
    .row_axis = row_axis,
};
