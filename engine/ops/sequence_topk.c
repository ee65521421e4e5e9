#include <inttypes.h>

#include "base/checked.h"
#include "engine/ops/operands.h"
#include "kernels/kernels.h"

enum { X, ROW_LENGTHS, COL_LENGTHS };
enum { OUT, POS };

static int64_t greatest_k(const struct sequence_topk_attrs *attrs)
{
    return attrs->topks.at[attrs->topks.count - 1];
}

/* The columns of an output, or -1 if there are too many. */
static int64_t output_width(const struct sequence_topk_attrs *attrs, size_t output)
{
    int64_t width, per_channel = output == OUT ? (int64_t)attrs->topks.count : greatest_k(attrs);
    return checked_mul(attrs->channel_num, per_channel, &width) && width <= MAX_ELEMENTS ? width
                                                                                         : -1;
}

static bool check(const struct inference *q, struct error *err)
{
    const struct sequence_topk_attrs *attrs = q->attrs;
    if (attrs->channel_num < 1)
        return error_set(err, ERROR_INVALID, "channel_num is %" PRId64 ", not 1 or more",
                         attrs->channel_num);
    if (!attrs->topks.count)
        return error_set(err, ERROR_INVALID, "topks is empty");
    for (size_t i = 0; i < attrs->topks.count; i++)
        if (attrs->topks.at[i] <= (i ? attrs->topks.at[i - 1] : 0))
            return error_set(err, ERROR_INVALID, "topks must be positive and strictly increasing");
    for (size_t i = 0; i < q->n_out; i++)
        if (output_width(attrs, i) < 0)
            return error_set(err, ERROR_INVALID, "channel_num and topks make too wide an output");

    static const char *const names[] = {"x", "row_lengths", "col_lengths"};
    for (int i = X; i <= COL_LENGTHS; i++)
        if (q->in[i]->rank != 1 && q->in[i]->rank != RANK_UNKNOWN)
            return error_set(err, ERROR_INVALID, "%s is %s, not a vector", names[i],
                             type_text(q->in[i]).text);
    if (q->n_out > POS)
        q->out[POS].dtype = DTYPE_I32;
    return check_f32_input(q, err) && list_check(q->in[ROW_LENGTHS], names[ROW_LENGTHS], err) &&
           list_check(q->in[COL_LENGTHS], names[COL_LENGTHS], err);
}

/* Checks the lengths that are known. Their sum is unknown unless all are. */
static bool sum_lengths(const struct type *lengths, struct dim *sum, struct error *err)
{
    *sum = list_is_known(lengths) ? dim_const(0) : dim_unknown();
    for (int64_t i = 0; dim_is_const(*sum) && i < list_length(lengths); i++) {
        int64_t length = type_element(lengths, (size_t)i).size;
        if (length < 0)
            return error_set(err, ERROR_INVALID, "sequence %" PRId64 " has a negative length", i);
        if (!checked_add(sum->size, length, &sum->size))
            sum->size = INT64_MAX;
    }
    return true;
}

static bool check_blocks(const struct inference *q, struct error *err)
{
    const struct sequence_topk_attrs *attrs = q->attrs;
    int64_t total = 0;
    for (int64_t i = 0; i < list_length(q->in[ROW_LENGTHS]); i++) {
        int64_t rows = type_element(q->in[ROW_LENGTHS], (size_t)i).size, block;
        int64_t columns = type_element(q->in[COL_LENGTHS], (size_t)i).size;
        /* pos holds a column as i32. */
        if ((rows && columns > INT32_MAX) || !checked_mul(rows, columns, &block) ||
            !checked_mul(block, attrs->channel_num, &block) || !checked_add(total, block, &total))
            return error_set(err, ERROR_INVALID, "the lengths of sequence %" PRId64 " overflow", i);
    }
    int64_t size = list_length(q->in[X]);
    if (size >= 0 && size != total)
        return error_set(err, ERROR_INVALID,
                         "the lengths call for %" PRId64 " values, but x holds %" PRId64, total,
                         size);
    return true;
}

static bool infer(const struct inference *q, struct error *err)
{
    int64_t n_rows = list_length(q->in[ROW_LENGTHS]), n_columns = list_length(q->in[COL_LENGTHS]);
    if (n_rows >= 0 && n_columns >= 0 && n_rows != n_columns)
        return error_set(err, ERROR_INVALID,
                         "there are %" PRId64 " row lengths, but %" PRId64 " column lengths",
                         n_rows, n_columns);
    struct dim rows, columns;
    if (!sum_lengths(q->in[ROW_LENGTHS], &rows, err) ||
        !sum_lengths(q->in[COL_LENGTHS], &columns, err) ||
        (dim_is_const(rows) && dim_is_const(columns) && !check_blocks(q, err)))
        return false;

    for (size_t i = 0; i < q->n_out; i++) {
        int64_t width = output_width(q->attrs, i);
        if (rows.size > MAX_ELEMENTS / width)
            return error_set(err, ERROR_INVALID, "the sum of the row lengths overflows");
        q->out[i].rank = 2;
        q->out[i].dims[0] = rows;
        q->out[i].dims[1] = dim_const(width);
    }
    return true;
}

/* The workspace holds one of these for each sequence, and one that marks the end. */
struct sequence {
    size_t first_row, first_value, rows, columns;
};

/* A ranking too long for scratch memory lies after them, where its line lies in x. */
static bool needs_long_rankings(const struct step *step)
{
    size_t longest = MIN((size_t)greatest_k(step->attrs), shape_count(&step->in[X].shape));
    return longest > SCRATCH_BYTES / sizeof(uint64_t);
}

static size_t count_sequences(const struct step *step)
{
    return shape_count(&step->in[ROW_LENGTHS].shape);
}

static size_t workspace_bytes(const struct step *step)
{
    size_t entries = needs_long_rankings(step) ? shape_count(&step->in[X].shape) : 0;
    return (count_sequences(step) + 1) * sizeof(struct sequence) + entries * sizeof(uint64_t);
}

/* A line is one row of one channel. They are numbered as the outputs hold them. */
static void pool_line(const struct step *step, size_t line, const float *x, size_t columns,
                      uint64_t *ranking)
{
    const struct sequence_topk_attrs *attrs = step->attrs;
    size_t depth = (size_t)greatest_k(attrs), ranked = MIN(depth, columns);
    if (ranked)
        step->kernels->topk_f32(ranking, ranked, x, columns);

    float *out = (float *)step->out[OUT].data + line * attrs->topks.count;
    double sum = 0;
    for (size_t t = 0, summed = 0; t < attrs->topks.count; t++) {
        size_t k = (size_t)attrs->topks.at[t];
        for (; summed < MIN(k, ranked); summed++)
            sum += x[topk_index(ranking[summed])];
        out[t] = (float)(sum / (double)k);
    }
    if (step->n_out <= POS)
        return;
    int32_t *pos = (int32_t *)step->out[POS].data + line * depth;
    for (size_t j = 0; j < depth; j++)
        pos[j] = j < ranked ? (int32_t)topk_index(ranking[j]) : -1;
}

/* The last sequence that begins at or before the row. */
static const struct sequence *find_sequence(const struct sequence *first, size_t count, size_t row)
{
    while (count > 1) {
        size_t half = count / 2;
        first += first[half].first_row <= row ? half : 0;
        count -= half;
    }
    return first;
}

static void pool_lines(const void *context, size_t begin, size_t end, void *scratch)
{
    const struct step *step = context;
    size_t channels = (size_t)((const struct sequence_topk_attrs *)step->attrs)->channel_num;
    size_t count = count_sequences(step), row = begin / channels, channel = begin % channels;
    struct sequence *sequences = step->workspace;
    uint64_t *long_rankings = needs_long_rankings(step) ? (uint64_t *)&sequences[count + 1] : NULL;
    const struct sequence *s = find_sequence(sequences, count, row);
    for (size_t line = begin; line < end; line++) {
        while (row >= s[1].first_row)
            s++;
        size_t offset = s->first_value + (channel * s->rows + row - s->first_row) * s->columns;
        pool_line(step, line, (const float *)step->in[X].data + offset, s->columns,
                  long_rankings ? long_rankings + offset : scratch);
        if (++channel == channels) {
            channel = 0;
            row++;
        }
    }
}

static bool run(const struct step *step, struct error *err UNUSED)
{
    const struct sequence_topk_attrs *attrs = step->attrs;
    struct operands operands;
    const struct type *const *in = operands_of_step(&operands, step);
    struct sequence *sequences = step->workspace, next = {0};
    size_t channels = (size_t)attrs->channel_num, count = count_sequences(step);
    for (size_t i = 0; i < count; i++) {
        next.rows = (size_t)type_element(in[ROW_LENGTHS], i).size;
        next.columns = (size_t)type_element(in[COL_LENGTHS], i).size;
        sequences[i] = next;
        next.first_row += next.rows;
        next.first_value += channels * next.rows * next.columns;
    }
    sequences[count] = next;

    /* Ranking a value costs about as much as moving sixteen. */
    size_t lines = next.first_row * channels, bytes = 16 * tensor_bytes(&step->in[X]);
    for (size_t i = 0; i < step->n_out; i++)
        bytes += tensor_bytes(&step->out[i]);
    step_parallel_ranges(step, lines, bytes / MAX(lines, 1), pool_lines, step);
    return true;
}

static int row_axis(const struct node *node UNUSED, const int *input_axes)
{
    return input_axes[X] == 0 && input_axes[ROW_LENGTHS] == 0 && input_axes[COL_LENGTHS] == 0
               ? 0
               : ROWS_MIXED;
}

const struct op op_sequence_topk = {
    .name = "SequenceTopkAvgPooling",
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 2,
    .traits = OP_ANY_RANK | OP_RAGGED,
    .deciding_inputs = INPUT_BIT(ROW_LENGTHS) | INPUT_BIT(COL_LENGTHS),
    .parameter_inputs = INPUT_BIT(ROW_LENGTHS) | INPUT_BIT(COL_LENGTHS),
    ATTRS(struct sequence_topk_attrs, ATTR_I64(struct sequence_topk_attrs, channel_num),
          ATTR_INTS(struct sequence_topk_attrs, topks)),
    .check = check,
    .infer = infer,
    .run = run,
    .workspace_bytes = workspace_bytes,
    .row_axis = row_axis,
};
