#include "engine/ops/addressing.h"

enum { X, INDICES };

static bool refuse_shapes(const struct type *x, const struct type *indices, struct error *err)
{
    return error_set(err, ERROR_INVALID, "the indices, %s, do not fit the data, %s",
                     type_text(indices).text, type_text(x).text);
}

static bool infer_elements(int axis, const struct type *x, const struct type *indices,
                           struct type *picked, struct error *err)
{
    if (indices->rank != x->rank)
        return refuse_shapes(x, indices, err);
    for (int i = 0; i < x->rank; i++)
        if (i != axis && dim_conflict(x->dims[i], indices->dims[i]) &&
            indices->dims[i].size > x->dims[i].size)
            return refuse_shapes(x, indices, err);
    type_copy_dims(picked, indices);
    return true;
}

static bool infer_tuples(int axis, int64_t batch_axes, const struct type *x,
                         const struct type *indices, struct type *picked, struct error *err)
{
    if (batch_axes < 0 || batch_axes > axis || batch_axes >= indices->rank)
        return refuse_shapes(x, indices, err);
    for (int i = 0; i < batch_axes; i++)
        if (dim_conflict(x->dims[i], indices->dims[i]))
            return refuse_shapes(x, indices, err);
    struct dim width = indices->dims[indices->rank - 1];
    if (!dim_is_const(width))
        return true;
    if (width.size > x->rank - axis)
        return refuse_shapes(x, indices, err);
    if (!type_set_rank(picked, x->rank - width.size + indices->rank - 1 - batch_axes, err))
        return false;

    struct dim *next = picked->dims;
    for (int i = 0; i < axis; i++)
        *next++ = x->dims[i];
    for (int i = (int)batch_axes; i < indices->rank - 1; i++)
        *next++ = indices->dims[i];
    for (int i = axis + (int)width.size; i < x->rank; i++)
        *next++ = x->dims[i];
    return true;
}

bool addressing_infer(const struct addressing *addressing, const struct type *x,
                      const struct type *indices, struct type *picked, struct error *err)
{
    int axis;
    if (!axis_resolve(addressing->axis, x->rank, &axis, err))
        return false;
    return addressing->tuples ? infer_tuples(axis, addressing->batch_axes, x, indices, picked, err)
                              : infer_elements(axis, x, indices, picked, err);
}

int addressing_row_axis(const struct addressing *addressing, const struct node *node,
                        const int *input_axes)
{
    const struct type *x = &node->inputs[X]->type, *indices = &node->inputs[INDICES]->type;
    int axis = axis_from_start(addressing->axis, x->rank), last = indices->rank - 1;
    int in_x = input_axes[X], in_indices = input_axes[INDICES];
    int batch_axes = (int)addressing->batch_axes;
    if (in_x >= 0 && in_indices >= 0) {
        bool are_paired = in_x == in_indices && dim_same(x->dims[in_x], indices->dims[in_x]);
        return are_paired && (addressing->tuples ? in_x < batch_axes : in_x != axis) ? in_x
                                                                                     : ROWS_MIXED;
    }
    if (!addressing->tuples)
        return in_indices == axis ? axis : ROWS_MIXED;
    if (in_indices >= batch_axes && in_indices < last)
        return axis + in_indices - batch_axes;
    if (in_x >= batch_axes && in_x < axis)
        return in_x;
    struct dim width = indices->dims[last];
    if (dim_is_const(width) && in_x >= axis + width.size)
        return in_x - (int)width.size + last - batch_axes;
    return ROWS_MIXED;
}

void addresser_init(struct addresser *addresser, const struct addressing *addressing,
                    const struct step *step)
{
    const struct shape *x = &step->in[X].shape, *indices = &step->in[INDICES].shape;
    int axis = axis_from_start(addressing->axis, x->rank), end = x->rank;
    *addresser = (struct addresser){
        .x = &step->in[X],
        .indices = &step->in[INDICES],
        .tuples = addressing->tuples,
        .axis = axis,
        .n_slices = shape_count(indices),
    };
    if (addressing->tuples) {
        int batch_axes = (int)addressing->batch_axes;
        addresser->n_coordinates = (int)indices->dims[indices->rank - 1];
        addresser->n_tuples = shape_span(indices, batch_axes, indices->rank - 1);
        addresser->outer_per_batch = shape_span(x, batch_axes, axis);
        addresser->n_slices = shape_span(x, 0, axis) * addresser->n_tuples;
        end = axis + addresser->n_coordinates;
    }
    addresser->slice_length = shape_span(x, end, x->rank);
    for (int i = 0; i < end; i++)
        addresser->strides[i] = shape_span(x, i + 1, end);
}

static bool fail(struct addresser *addresser, int64_t index, int64_t size)
{
    if (!atomic_exchange(&addresser->has_failed, true)) {
        addresser->bad_index = index;
        addresser->bad_size = size;
    }
    return false;
}

/* Moves each place along an axis, by the indices at `first`, `first + spacing` and so on. */
static ALWAYS_INLINE bool advance(struct addresser *addresser, int axis, size_t first,
                                  size_t spacing, size_t count, size_t *places)
{
    const volatile int64_t *wide = addresser->indices->data;
    const volatile int32_t *narrow = addresser->indices->data;
    bool is_wide = addresser->indices->dtype == DTYPE_I64;
    size_t size = (size_t)addresser->x->shape.dims[axis], stride = addresser->strides[axis];
    for (size_t i = 0, at = first; i < count; i++, at += spacing) {
        int64_t index = is_wide ? wide[at] : narrow[at];
        size_t coordinate = (size_t)index + (index < 0 ? size : 0);
        if (coordinate >= size)
            return fail(addresser, index, (int64_t)size);
        places[i] += coordinate * stride;
    }
    return true;
}

static bool locate_elements(struct addresser *addresser, size_t first, size_t count, size_t *places)
{
    const struct shape *shape = &addresser->indices->shape;
    size_t coordinates[MAX_RANK] = {0}, strides[MAX_RANK] = {0}, place = 0, rest = first;
    int last = shape->rank - 1;
    for (int axis = last; axis >= 0; rest /= (size_t)shape->dims[axis--]) {
        coordinates[axis] = rest % (size_t)shape->dims[axis];
        strides[axis] = axis == addresser->axis ? 0 : addresser->strides[axis];
        place += coordinates[axis] * strides[axis];
    }
    for (size_t done = 0; done < count;) {
        size_t run = MIN(count - done, (size_t)shape->dims[last] - coordinates[last]);
        for (size_t i = 0; i < run; i++, place += strides[last])
            places[done++] = place;
        coordinates[last] += run;
        for (int axis = last; axis > 0 && coordinates[axis] == (size_t)shape->dims[axis]; axis--) {
            place += strides[axis - 1] - coordinates[axis] * strides[axis];
            coordinates[axis] = 0;
            coordinates[axis - 1]++;
        }
    }
    return advance(addresser, addresser->axis, first, 1, count, places);
}

static bool locate_tuples(struct addresser *addresser, size_t first, size_t count, size_t *places)
{
    size_t width = (size_t)addresser->n_coordinates, n_tuples = addresser->n_tuples;
    size_t outer_stride = addresser->axis ? addresser->strides[addresser->axis - 1] : 0;
    for (size_t outer = first / n_tuples, tuple = first % n_tuples; count; outer++, tuple = 0) {
        size_t run = MIN(count, n_tuples - tuple);
        size_t at = (outer / addresser->outer_per_batch * n_tuples + tuple) * width;
        for (size_t i = 0; i < run; i++)
            places[i] = outer * outer_stride;
        for (size_t k = 0; k < width; k++)
            if (!advance(addresser, addresser->axis + (int)k, at + k, width, run, places))
                return false;
        places += run;
        count -= run;
    }
    return true;
}

bool addresser_locate(struct addresser *addresser, size_t first, size_t count, size_t *places)
{
    return addresser->tuples ? locate_tuples(addresser, first, count, places)
                             : locate_elements(addresser, first, count, places);
}

bool addresser_succeeded(const struct addresser *addresser, struct error *err)
{
    return !addresser->has_failed || refuse_index(addresser->bad_index, addresser->bad_size, err);
}
