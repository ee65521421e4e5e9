/* cuda/ops/sequence_topk.cu: SequenceTopkAvgPooling. A team takes one row of one channel, and in
 * each round finds the best value that ranks below the last round's. */
#include "cuda/ops/general.h"
#include "cuda/ops/team.cuh"

enum { X, ROW_LENGTHS, COL_LENGTHS };
enum { OUT, POS };

/* The table holds one for each sequence, and then the topks. */
struct sequence {
    uint32_t first_row, first_value, rows, columns;
};

struct ranking {
    teams t;
    divider channels;
    uint32_t n_sequences, n_topks, rounds;
};

/* Greater for a better rank, and never 0. NaN is best, and of equals the lower column. */
DEVICE_FN uint64_t rank_key(float value, uint32_t column)
{
    uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
    uint32_t order = isnan(value) ? UINT32_MAX : bits ^ (-(bits >> 31) | 0x80000000U);
    return (uint64_t)order << 32 | ~column;
}

/* The last that begins at or before the row, which passes over those without rows. */
DEVICE_FN sequence find_sequence(const sequence *first, uint32_t count, uint32_t row)
{
    while (count > 1) {
        uint32_t middle = count / 2;
        first += first[middle].first_row <= row ? middle : 0;
        count -= middle;
    }
    return *first;
}

static __global__ void sequence_topk_kernel(float *out, int32_t *pos, const float *x,
                                            const sequence *sequences, ranking r)
{
    const uint32_t *topks = reinterpret_cast<const uint32_t *>(sequences + r.n_sequences);
    member m = team_member(r.t);
    uint32_t row = m.outer, channel = peel(row, r.channels), depth = topks[r.n_topks - 1];
    sequence s = find_sequence(sequences, r.n_sequences, row);
    uint32_t first = s.first_value + (channel * s.rows + row - s.first_row) * s.columns;
    uint32_t columns = m.has_line ? s.columns : 0, next_topk = 0;
    bool writes = m.has_line && m.rank == 0;

    uint64_t previous = UINT64_MAX;
    double sum = 0;
    for (uint32_t j = 0; j < depth; j++) {
        uint64_t best = 0;
        if (j < r.rounds) {
            for (uint32_t column = m.rank; column < columns; column += m.team_size) {
                uint64_t key = rank_key(x[first + column], column);
                best = (j == 0 || key < previous) && key > best ? key : best;
            }
            previous = best = team_combine(r.t, best, greater_of{});
        }
        if (!writes)
            continue;
        uint32_t column = ~(uint32_t)best; /* -1 once the row has run out */
        sum += best ? x[first + column] : 0;
        if (pos)
            pos[m.outer * depth + j] = (int32_t)column;
        if (j + 1 == topks[next_topk])
            out[m.outer * r.n_topks + next_topk++] = (float)(sum / (j + 1));
    }
}

static const sequence_topk_attrs *attrs_of(const cuda_step *step)
{
    return static_cast<const sequence_topk_attrs *>(step->attrs);
}

static size_t count_sequences(const cuda_step *step)
{
    return shape_count(&step->in[ROW_LENGTHS].shape);
}

static size_t sequence_table_bytes(const cuda_step *step)
{
    return count_sequences(step) * sizeof(sequence) +
           attrs_of(step)->topks.count * sizeof(uint32_t);
}

static bool fill_sequence_table(const cuda_step *step, void *table, error *)
{
    const sequence_topk_attrs *attrs = attrs_of(step);
    sequence *entry = static_cast<sequence *>(table), next = {};
    for (size_t i = 0; i < count_sequences(step); i++) {
        next.rows = (uint32_t)list_element(&step->in[ROW_LENGTHS], i, 0);
        next.columns = (uint32_t)list_element(&step->in[COL_LENGTHS], i, 0);
        *entry++ = next;
        next.first_row += next.rows;
        next.first_value += (uint32_t)attrs->channel_num * next.rows * next.columns;
    }
    for (size_t t = 0; t < attrs->topks.count; t++)
        reinterpret_cast<uint32_t *>(entry)[t] = (uint32_t)attrs->topks.at[t];
    return true;
}

static size_t longest_row(const cuda_step *step)
{
    int64_t longest = 0;
    for (size_t i = 0; i < count_sequences(step); i++)
        if (list_element(&step->in[ROW_LENGTHS], i, 0))
            longest = MAX(longest, list_element(&step->in[COL_LENGTHS], i, 0));
    return (size_t)longest;
}

static size_t greatest_k(const sequence_topk_attrs *attrs)
{
    return (size_t)attrs->topks.at[attrs->topks.count - 1];
}

/* Rounding to halves would make ties, and so change `pos`. */
static bool supports_sequence_topk(const cuda_node *node)
{
    enum { DEEPEST = 1 << 12 };
    return supports_f32_only(node) &&
           greatest_k(static_cast<const sequence_topk_attrs *>(node->node->attrs)) <= DEEPEST;
}

/* The work grows with rounds times columns, where the CPU's heap has a logarithm. A request must
 * not be able to hold the GPU until that counts as a hang. */
static size_t decline_long_rankings(const cuda_step *step)
{
    size_t longest = longest_row(step), rounds = MIN(greatest_k(attrs_of(step)), longest);
    size_t lines = shape_count(&step->out[OUT].shape) / attrs_of(step)->topks.count;
    return rounds * longest > size_t{1} << 28 || lines * rounds * longest > size_t{1} << 37
               ? SIZE_MAX
               : 0;
}

static bool launch_sequence_topk(const cuda_step *step, error *err)
{
    const sequence_topk_attrs *attrs = attrs_of(step);
    size_t longest = longest_row(step), n_topks = attrs->topks.count;
    ranking r = {teams_for(shape_count(&step->out[OUT].shape) / n_topks, longest, 1),
                 divider_of((size_t)attrs->channel_num), (uint32_t)count_sequences(step),
                 (uint32_t)n_topks, (uint32_t)MIN(greatest_k(attrs), longest)};
    return launch_blocks(step, err, sequence_topk_kernel, teams_blocks(r.t), step->out[OUT].data,
                         step->n_out > POS ? step->out[POS].data : nullptr, step->in[X].data,
                         step->table, r);
}

const cuda_op cuda_sequence_topk =
    with_table(plain_op("SequenceTopkAvgPooling", supports_sequence_topk, launch_sequence_topk,
                        decline_long_rankings),
               sequence_table_bytes, fill_sequence_table);
