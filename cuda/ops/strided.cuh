/* cuda/ops/strided.cuh: finding a thread's element in several strided tensors. */
#pragma once
#include "cuda/ops/threads.cuh"

/* Axis 0 is the innermost. Start from zeros, add the axes, and the rank is at least 1 only if some
 * size is above 1. */
template <int OPERANDS> struct strided {
    int rank;
    divider sizes[MAX_RANK];
    int32_t strides[MAX_RANK][OPERANDS];
};

/* Adds an axis outside the others, or joins it to the last where every operand allows. */
template <int OPERANDS>
static void strided_add(strided<OPERANDS> *walk, size_t size, const int64_t (&strides)[OPERANDS])
{
    if (size == 1)
        return;
    int last = walk->rank - 1;
    bool joins = last >= 0;
    for (int i = 0; joins && i < OPERANDS; i++)
        joins = strides[i] == (int64_t)walk->strides[last][i] * walk->sizes[last].divisor;
    if (joins) {
        walk->sizes[last] = divider_of(walk->sizes[last].divisor * size);
        return;
    }
    walk->sizes[walk->rank] = divider_of(size);
    for (int i = 0; i < OPERANDS; i++)
        walk->strides[walk->rank][i] = (int32_t)strides[i];
    walk->rank++;
}

template <int OPERANDS> static size_t strided_count(const strided<OPERANDS> *walk)
{
    size_t count = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        count *= walk->sizes[axis].divisor;
    return count;
}

static inline int64_t dense_stride(const shape *shape, int axis)
{
    return (int64_t)shape_span(shape, axis + 1, shape->rank);
}

/* The stride of `x` along an axis of the shape of that rank which it broadcasts to. */
static inline int64_t broadcast_stride(const shape *x, int axis, int rank)
{
    int own = axis - (rank - x->rank);
    return own < 0 || x->dims[own] == 1 ? 0 : dense_stride(x, own);
}

/* Over the first `n_axes` axes of the output, for the step's first inputs as they broadcast. */
template <int OPERANDS> static strided<OPERANDS> strided_inputs(const cuda_step *step, int n_axes)
{
    const shape *y = &step->out->shape;
    strided<OPERANDS> walk = {};
    for (int axis = n_axes - 1; axis >= 0; axis--) {
        int64_t strides[OPERANDS];
        for (int i = 0; i < OPERANDS; i++)
            strides[i] = broadcast_stride(&step->in[i].shape, axis, y->rank);
        strided_add(&walk, (size_t)y->dims[axis], strides);
    }
    return walk;
}

template <int OPERANDS>
DEVICE_FN pack<int32_t, OPERANDS> strided_offsets(const strided<OPERANDS> &walk, uint32_t index)
{
    pack<int32_t, OPERANDS> offsets = {};
#pragma unroll
    for (int axis = 0; axis < MAX_RANK; axis++) {
        if (axis >= walk.rank)
            break;
        int32_t at = (int32_t)peel(index, walk.sizes[axis]);
#pragma unroll
        for (int i = 0; i < OPERANDS; i++)
            offsets.at[i] += at * walk.strides[axis][i];
    }
    return offsets;
}
