/* MatMul of two run-time operands. Both are copied into the form of a dense layer's, and a table
 * says which two matrices each product takes. */
#include "cuda/matrix/layer.h"
#include "cuda/matrix/ops.h"

namespace
{

struct product {
    matrix_source left, right;
    int batch_rank, count;
    size_t padded_depth;
    size_t left_bytes, right_bytes;
};

int matrices_in(const shape &operand)
{
    return (int)shape_span(&operand, 0, operand.rank - 2);
}

product product_of(const cuda_step *step)
{
    const shape &a = step->in[0].shape, &b = step->in[1].shape, &y = step->out[0].shape;
    int depth = (int)a.dims[a.rank - 1];
    product p;
    p.left = {step->in[0].data, matrices_in(a), a.rank > 1 ? (int)a.dims[a.rank - 2] : 1, depth,
              false};
    p.right = {step->in[1].data, matrices_in(b), b.rank > 1 ? (int)b.dims[b.rank - 1] : 1, depth,
               true};
    p.batch_rank = y.rank - (a.rank > 1) - (b.rank > 1);
    p.count = (int)shape_span(&y, 0, p.batch_rank);
    p.padded_depth = round_up(depth, chunk_elements(step->floats));
    size_t row_bytes = p.padded_depth / chunk_elements(step->floats) * CHUNK_BYTES;
    p.left_bytes = row_bytes * p.left.rows * p.left.matrices;
    p.right_bytes = row_bytes * p.right.rows * p.right.matrices;
    return p;
}

bool supports(const cuda_node *node)
{
    return node->node->inputs[0]->type.dtype == DTYPE_F32;
}

size_t workspace_bytes(const cuda_step *step)
{
    product p = product_of(step);
    size_t bytes = p.left_bytes + p.right_bytes;
    return bytes / CHUNK_BYTES <= INT32_MAX ? bytes : SIZE_MAX;
}

size_t table_bytes(const cuda_step *step)
{
    return shape_count(&step->out[0].shape) ? product_of(step).count * sizeof(int2) : 0;
}

/* Which of an operand's matrices goes with matrix `index` of the output. */
int broadcast_index(const shape &operand, const shape &output, int batch_rank, int64_t index)
{
    int64_t found = 0, stride = 1;
    for (int axis = batch_rank - 1, own = operand.rank - 3; own >= 0; axis--, own--) {
        found += index % output.dims[axis] % operand.dims[own] * stride;
        index /= output.dims[axis];
        stride *= operand.dims[own];
    }
    return (int)found;
}

bool fill_table(const cuda_step *step, void *table, error *)
{
    const shape &y = step->out[0].shape;
    product p = product_of(step);
    for (int i = 0; shape_count(&y) && i < p.count; i++)
        ((int2 *)table)[i] = {broadcast_index(step->in[0].shape, y, p.batch_rank, i),
                              broadcast_index(step->in[1].shape, y, p.batch_rank, i)};
    return true;
}

layer dense_layer(const cuda_step *step, const product &p)
{
    layer l = {};
    l.type = step->floats;
    l.filter = {p.right.rows, 1, 1, (int)p.padded_depth, 1};
    l.layout = dense_layout(l.filter);
    l.images = 1;
    l.down = {1, 1, 1, 1, 0};
    l.across = {p.left.rows, p.left.rows, 1, 1, 0};
    l.y = step->out[0].data;
    l.y_stride = p.right.rows;
    return l;
}

cudaError_t multiply(const cuda_step *step)
{
    product p = product_of(step);
    if (p.padded_depth == 0)
        return cudaMemsetAsync(step->out[0].data, 0, tensor_bytes(&step->out[0]), step->stream);

    char *right = (char *)step->workspace, *left = right + p.right_bytes;
    bool is_left_ready =
        p.padded_depth == (size_t)p.left.depth && (uintptr_t)p.left.data % CHUNK_BYTES == 0;
    cudaError_t status = launch_pad_matrices(step->floats, p.right, right, step->stream);
    if (!status && !is_left_ready)
        status = launch_pad_matrices(step->floats, p.left, left, step->stream);
    if (status)
        return status;

    layer l = dense_layer(step, p);
    l.x = is_left_ready ? p.left.data : left;
    l.weights = right;
    arithmetic math = arithmetic_for(l.type, step->precision, step->device);
    method how = {method::GEMM, math, default_tile(l, p.count, math, step->device), 1};
    return launch_gemm(l, how, {(const int2 *)step->table, p.count}, nullptr, step->stream);
}

bool launch_matmul(const cuda_step *step, error *err)
{
    return cuda_check(multiply(step), "launching a matrix product", err);
}

} // namespace

const cuda_op cuda_matmul = {
    .name = "MatMul",
    .host_inputs = 0,
    .supports = supports,
    .prepare = nullptr,
    .tune = nullptr,
    .workspace_bytes = workspace_bytes,
    .table_bytes = table_bytes,
    .fill_table = fill_table,
    .launch = launch_matmul,
};
