/* engine/ops/attend.c: attention in blocks of queries, whose scores never leave the cache. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/ops/operands.h"
#include "kernels/kernels.h"

enum { QUERIES, KEYS, VALUES, BIAS };
enum { BLOCK_ROWS = 48, MOST_KEYS = SCRATCH_BYTES / sizeof(float) };

static struct dim dim_from_end(const struct type *type, int place)
{
    return type && type->rank >= place ? type->dims[type->rank - place] : dim_const(1);
}

static bool infer(const struct inference *q, struct error *err)
{
    const struct type *const *in = q->in;
    struct dim keys = dim_from_end(in[KEYS], 1), biased = dim_from_end(in[BIAS], 1);
    if (in[QUERIES]->rank < 2 || in[KEYS]->rank < 2 || in[VALUES]->rank < 2 ||
        dim_conflict(dim_from_end(in[QUERIES], 1), dim_from_end(in[KEYS], 2)) ||
        dim_conflict(keys, dim_from_end(in[VALUES], 2)))
        return error_set(err, ERROR_INVALID, "queries %s, keys %s and values %s do not fit",
                         type_text(in[QUERIES]).text, type_text(in[KEYS]).text,
                         type_text(in[VALUES]).text);
    if (!dim_is(biased, 1) && dim_conflict(biased, keys))
        return error_set(err, ERROR_INVALID, "the mask, %s, does not fit %" PRId64 " keys",
                         type_text(in[BIAS]).text, keys.size);
    if (dim_is_const(keys) && keys.size > MOST_KEYS)
        return error_set(err, ERROR_UNSUPPORTED, "%" PRId64 " keys are above the limit of %d",
                         keys.size, MOST_KEYS);

    for (size_t i = 0; i < q->n_in; i++) {
        if (!in[i] || in[i]->rank < 2)
            continue;
        struct type outer = *in[i];
        outer.dims[outer.rank - 1] = dim_const(1);
        if (i == KEYS || i == VALUES)
            outer.dims[outer.rank - 2] = dim_const(1);
        if (i == QUERIES)
            type_copy_dims(q->out, &outer);
        else if (!type_broadcast(q->out, &outer, err))
            return false;
    }
    q->out->dims[q->out->rank - 1] = dim_from_end(in[VALUES], 1);
    return true;
}

struct job {
    const struct step *step;
    size_t matrices, rows, depth, keys, width; /* the output is [matrices, rows, width] */
    size_t panel_width, block_rows, blocks;
    size_t key_floats, value_floats; /* of one packed matrix */
};

static size_t size_from_end(const struct tensor *tensor, int place)
{
    return tensor->shape.rank >= place ? (size_t)tensor->shape.dims[tensor->shape.rank - place] : 1;
}

static struct job job_of(const struct step *step)
{
    size_t lanes = step->kernels->lanes;
    struct job job = {
        .step = step,
        .matrices = shape_span(&step->out->shape, 0, step->out->shape.rank - 2),
        .rows = size_from_end(step->out, 2),
        .depth = size_from_end(&step->in[KEYS], 2),
        .keys = size_from_end(&step->in[KEYS], 1),
        .width = size_from_end(step->out, 1),
        .panel_width = step->kernels->gemm.panel_vectors * lanes,
    };
    job.block_rows = MIN(BLOCK_ROWS, MOST_KEYS / MAX(job.keys, 1));
    job.blocks = ceil_div(job.rows, job.block_rows);
    job.key_floats = job.depth * round_up(job.keys, lanes);
    job.value_floats = job.keys * round_up(job.width, lanes);
    return job;
}

static size_t workspace_bytes(const struct step *step)
{
    struct job job = job_of(step);
    size_t bytes;
    return checked_mul(job.matrices * sizeof(float), job.key_floats + job.value_floats, &bytes)
               ? bytes
               : SIZE_MAX;
}

/* The input's matrix that goes with that one of the output. */
static const float *matrix_of(const struct job *job, size_t input, size_t matrix)
{
    const struct tensor *tensor = &job->step->in[input];
    size_t offset = 0, stride = size_from_end(tensor, 1) * size_from_end(tensor, 2);
    for (int place = 3; place <= tensor->shape.rank; place++) {
        size_t own = size_from_end(tensor, place), all = size_from_end(job->step->out, place);
        offset += own == 1 ? 0 : matrix % all * stride;
        matrix /= all;
        stride *= own;
    }
    return (const float *)tensor->data + offset;
}

static float *packed_keys(const struct job *job, size_t matrix)
{
    return (float *)job->step->workspace + matrix * (job->key_floats + job->value_floats);
}

static void pack(const struct job *job, float *to, const float *from, size_t rows, size_t columns)
{
    for (size_t first = 0; first < columns; first += job->panel_width) {
        size_t n = MIN(job->panel_width, columns - first);
        size_t padded = round_up(n, job->step->kernels->lanes);
        if (padded == columns) { /* one panel, as it is */
            memcpy(to, from, rows * columns * sizeof(float));
            return;
        }
        if (padded != n)
            memset(to, 0, rows * padded * sizeof(float));
        for (size_t row = 0; row < rows; row++, to += padded)
            memcpy(to, from + row * columns + first, n * sizeof(float));
    }
}

static void pack_matrix(const void *context, size_t matrix, void *scratch UNUSED)
{
    const struct job *job = context;
    float *keys = packed_keys(job, matrix);
    struct unary scale = {UNARY_AFFINE, ((const struct attend_attrs *)job->step->attrs)->scale, 0};
    pack(job, keys, matrix_of(job, KEYS, matrix), job->depth, job->keys);
    if (scale.alpha != 1)
        job->step->kernels->elementwise.unary_f32(keys, keys, job->key_floats, &scale);
    pack(job, keys + job->key_floats, matrix_of(job, VALUES, matrix), job->keys, job->width);
}

/* c[m,n] = a[m,depth] * packed */
static void multiply(const struct job *job, float *c, struct binary_operand a, const float *packed,
                     size_t m, size_t n, size_t depth)
{
    const struct kernels *kernels = job->step->kernels;
    const float *rows[BLOCK_ROWS];
    for (size_t i = 0; i < m; i++)
        rows[i] = a.at + i * a.row_stride;
    if (!depth)
        memset(c, 0, m * n * sizeof(float));
    for (size_t first = 0; first < n; first += job->panel_width) {
        struct gemm_f32 gemm = {
            .m = m,
            .n = MIN(job->panel_width, n - first),
            .taps = 1,
            .rows = rows,
            .c = c + first,
            .addend_stride = n,
            .c_stride = n,
            .lowest = -INFINITY,
            .highest = INFINITY,
        };
        for (; gemm.offset < depth; gemm.offset += gemm.depth, gemm.addend = gemm.c) {
            gemm.depth = MIN(kernels->gemm.block_depth, depth - gemm.offset);
            gemm.panel = packed;
            kernels->gemm.f32(&gemm);
            packed += gemm.depth * round_up(gemm.n, kernels->lanes);
        }
    }
}

/* The input's rows from `first` on, as they broadcast. */
static struct binary_operand rows_of(const struct job *job, size_t input, size_t matrix,
                                     size_t first)
{
    size_t length = size_from_end(&job->step->in[input], 1);
    size_t stride = size_from_end(&job->step->in[input], 2) == 1 ? 0 : length;
    return (struct binary_operand){matrix_of(job, input, matrix) + first * stride, stride,
                                   length == 1};
}

static void attend_block(const void *context, size_t task, void *scratch)
{
    const struct job *job = context;
    const struct step *step = job->step;
    const struct attend_attrs *attrs = step->attrs;
    size_t matrix = task / job->blocks, first = task % job->blocks * job->block_rows;
    size_t m = MIN(job->block_rows, job->rows - first);
    const float *keys = packed_keys(job, matrix);
    float *scores = scratch,
          *y = (float *)step->out->data + (matrix * job->rows + first) * job->width;
    struct binary_operand all_scores = {.at = scores, .row_stride = job->keys};

    multiply(job, scores, rows_of(job, QUERIES, matrix, first), keys, m, job->keys, job->depth);
    struct binary_operand bias = {0};
    if (step->in[BIAS].dtype != DTYPE_NONE)
        bias = rows_of(job, BIAS, matrix, first);
    if (bias.is_splat)
        step->kernels->elementwise.binary_f32(scores, all_scores, bias, m, job->keys, BINARY_ADD);
    float factors[BLOCK_ROWS];
    step->kernels->fold.exponentiate_rows(scores, m, job->keys, bias.is_splat ? NULL : bias.at,
                                          bias.row_stride, factors);
    for (size_t i = 0; attrs->zeroes_nan && i < m; i++) {
        if (isnan(factors[i])) {
            memset(scores + i * job->keys, 0, job->keys * sizeof(float));
            factors[i] = 1;
        }
    }
    multiply(job, y, all_scores, keys + job->key_floats, m, job->width, job->keys);
    step->kernels->elementwise.binary_f32(y, (struct binary_operand){y, job->width, false},
                                          (struct binary_operand){factors, 1, true}, m, job->width,
                                          BINARY_MUL);
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    struct job job = job_of(step);
    if (!job.keys) {
        memset(step->out->data, 0, tensor_bytes(step->out));
        return true;
    }
    step_parallel(step, job.matrices, pack_matrix, &job);
    step_parallel(step, job.matrices * job.blocks, attend_block, &job);
    return true;
}

static double operations(const struct step *step)
{
    struct job job = job_of(step);
    return 2.0 * (double)(job.matrices * job.rows) * (double)job.keys *
           (double)(job.depth + job.width);
}

/* Rows lie on a batch axis, which each input either shares or broadcasts over. */
static int row_axis(const struct node *node, const int *input_axes)
{
    const struct type *y = &node->outputs[0]->type;
    int place = 0; /* from the end */
    for (size_t i = 0; i < node->n_inputs; i++)
        if (input_axes[i] >= 0)
            place = node->inputs[i]->type.rank - input_axes[i];
    if (place < 3)
        return ROWS_MIXED;
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct type *in = node->inputs[i] ? &node->inputs[i]->type : NULL;
        struct dim size = dim_from_end(in, place);
        bool shares = in && input_axes[i] >= 0 && in->rank - input_axes[i] == place &&
                      dim_same(size, dim_from_end(y, place));
        if (!shares && (input_axes[i] != ROWS_ABSENT || !dim_is(size, 1)))
            return ROWS_MIXED;
    }
    return y->rank - place;
}

const struct op op_attend = {
    .name = "Attend",
    .min_inputs = 3,
    .max_inputs = 4,
    ATTRS(struct attend_attrs, ATTR_F32(struct attend_attrs, scale),
          ATTR_BOOL(struct attend_attrs, zeroes_nan)),
    .check = check_f32_inputs,
    .infer = infer,
    .run = run,
    .workspace_bytes = workspace_bytes,
    .operations = operations,
    .row_axis = row_axis,
};
