/* engine/ops/matmul.c: numpy's matrix product. A product with weights becomes a Conv instead. */
#include <string.h>

#include "engine/ops/operands.h"
#include "kernels/blas.h"
#include "kernels/kernels.h"

enum { BLOCK_ROWS = 128, BLOCK_COLUMNS = 512 };
enum { MOST_BLOCK_PRODUCTS = 1 << 30 }; /* so that a run can be stopped */

static bool check(const struct inference *q, struct error *err)
{
    return check_same_dtype(q->in[0], q->in[1], err) &&
           (dtype_size(q->in[0]->dtype) >= 4 || refuse_dtype(q->in[0]->dtype, err));
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct type *a = q->in[0], *b = q->in[1];
    if (a->rank < 1 || b->rank < 1 ||
        dim_conflict(a->dims[a->rank - 1], b->dims[MAX(b->rank - 2, 0)]))
        return error_set(err, ERROR_INVALID, "cannot multiply %s by %s", type_text(a).text,
                         type_text(b).text);
    struct type *y = q->out, b_batch = *b;
    type_copy_dims(y, a);
    y->rank = MAX(a->rank - 2, 0);
    b_batch.rank = MAX(b->rank - 2, 0);
    if (!type_broadcast(y, &b_batch, err))
        return false;
    if (a->rank > 1)
        y->dims[y->rank++] = a->dims[a->rank - 2];
    if (b->rank > 1)
        y->dims[y->rank++] = b->dims[b->rank - 1];
    return true;
}

struct job {
    const struct step *step;
    size_t m, n, k, block_rows, row_blocks, column_blocks;
    int batch_rank;
};

/* Which of an input's matrices goes with matrix `index` of the output. */
static size_t matrix_index(const struct job *job, const struct shape *input, size_t index)
{
    const struct shape *output = &job->step->out[0].shape;
    size_t found = 0, stride = 1;
    for (int axis = job->batch_rank - 1, own = input->rank - 3; own >= 0; axis--, own--) {
        found += input->dims[own] == 1 ? 0 : index % (size_t)output->dims[axis] * stride;
        index /= (size_t)output->dims[axis];
        stride *= (size_t)input->dims[own];
    }
    return found;
}

static void multiply_blocks(const void *context, size_t begin, size_t end, void *scratch UNUSED)
{
    const struct job *job = context;
    const struct tensor *a = &job->step->in[0], *b = &job->step->in[1];
    size_t size = dtype_size(a->dtype);
    for (size_t block = begin; block < end; block++) {
        size_t column = block % job->column_blocks * BLOCK_COLUMNS;
        size_t row = block / job->column_blocks % job->row_blocks * job->block_rows;
        size_t matrix = block / job->column_blocks / job->row_blocks;
        size_t a_row = matrix_index(job, &a->shape, matrix) * job->m + row;
        size_t b_row = matrix_index(job, &b->shape, matrix) * job->k;
        struct matrix_product product = {
            .dtype = a->dtype,
            .m = MIN(job->block_rows, job->m - row),
            .n = MIN(BLOCK_COLUMNS, job->n - column),
            .k = job->k,
            .a = (const char *)a->data + a_row * job->k * size,
            .b = (const char *)b->data + (b_row * job->n + column) * size,
            .c =
                (char *)job->step->out[0].data + ((matrix * job->m + row) * job->n + column) * size,
            .a_stride = job->k,
            .b_stride = job->n,
            .c_stride = job->n,
        };
        bool is_plain = job->step->kernels->family == KERNELS_REFERENCE;
        (is_plain ? multiply_plain : multiply_blas)(&product);
    }
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct shape *a = &step->in[0].shape, *b = &step->in[1].shape, *y = &step->out[0].shape;
    struct job job = {
        .step = step,
        .m = a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1,
        .n = b->rank > 1 ? (size_t)b->dims[b->rank - 1] : 1,
        .k = (size_t)a->dims[a->rank - 1],
        .batch_rank = y->rank - (a->rank > 1) - (b->rank > 1),
    };
    if (job.k == 0) {
        memset(step->out[0].data, 0, tensor_bytes(&step->out[0]));
        return true;
    }
    job.block_rows =
        MIN(ceil_div(MOST_BLOCK_PRODUCTS, job.k * MIN(job.n, BLOCK_COLUMNS)), BLOCK_ROWS);
    job.row_blocks = ceil_div(job.m, job.block_rows);
    job.column_blocks = ceil_div(job.n, BLOCK_COLUMNS);
    size_t blocks = shape_span(y, 0, job.batch_rank) * job.row_blocks * job.column_blocks;
    size_t cost =
        MIN(job.m, job.block_rows) * MIN(job.n, BLOCK_COLUMNS) * MIN(job.k, INT32_MAX) / 2;
    step_parallel_ranges(step, blocks, cost, multiply_blocks, &job);
    return true;
}

static double operations(const struct step *step)
{
    const struct shape *a = &step->in[0].shape;
    return 2.0 * (double)shape_count(&step->out[0].shape) * (double)a->dims[a->rank - 1];
}

/* Rows may be those of the left matrix, or a batch axis that the other side shares or lacks. */
static int row_axis(const struct node *node, const int *input_axes)
{
    const struct type *a = &node->inputs[0]->type, *b = &node->inputs[1]->type;
    int rank = node->outputs[0]->type.rank;
    if (a->rank < 2 || b->rank < 2)
        return ROWS_MIXED;
    int side = input_axes[0] >= 0 ? 0 : 1;
    const struct type *own = side ? b : a, *other = side ? a : b;
    int axis = input_axes[side] + rank - own->rank, other_axis = axis - (rank - other->rank);
    if (axis >= rank - 2)
        return side == 0 && axis == rank - 2 && input_axes[1] == ROWS_ABSENT ? axis : ROWS_MIXED;
    bool fits = input_axes[!side] == ROWS_ABSENT
                    ? other_axis < 0 || dim_is(other->dims[other_axis], 1)
                    : input_axes[!side] == other_axis &&
                          dim_same(other->dims[other_axis], own->dims[input_axes[side]]);
    return fits ? axis : ROWS_MIXED;
}

const struct op op_matmul = {
    .name = "MatMul",
    .min_inputs = 2,
    .max_inputs = 2,
    .check = check,
    .infer = infer,
    .run = run,
    .operations = operations,
    .row_axis = row_axis,
};
