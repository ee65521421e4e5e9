/* Einsum. Operands are joined from the left, each pair by one matrix product, and an axis is summed
 * as soon as nothing later needs it. */
#include <string.h>

#include "engine/import/onnx/operators.h"

/* Capitals come first, which is the order of an implicit output. The axes of an ellipsis have the
 * last labels, aligned at its end. */
enum { N_LETTERS = 52, N_LABELS = N_LETTERS + MAX_RANK, MOST_OPERANDS = 64 };
#define LABEL_BIT(label) (UINT64_C(1) << (label))

struct labels {
    int count;
    uint8_t at[2 * MAX_RANK];
};

struct term {
    struct value *value;
    struct labels labels; /* of its axes */
};

static uint64_t set_of(struct labels labels)
{
    uint64_t set = 0;
    for (int i = 0; i < labels.count; i++)
        set |= LABEL_BIT(labels.at[i]);
    return set;
}

/* -1 if it is not there. */
static int place_of(struct labels labels, int label)
{
    const uint8_t *found = memchr(labels.at, label, (size_t)labels.count);
    return found ? (int)(found - labels.at) : -1;
}

static struct labels those_in(struct labels labels, uint64_t set)
{
    struct labels chosen = {0};
    for (int i = 0; i < labels.count; i++)
        if (set & LABEL_BIT(labels.at[i]))
            chosen.at[chosen.count++] = labels.at[i];
    return chosen;
}

/* No more than two terms' labels are ever joined. */
static struct labels joined(struct labels first, struct labels second)
{
    memcpy(first.at + first.count, second.at, (size_t)second.count);
    first.count += second.count;
    return first;
}

struct cursor {
    const uint8_t *text;
    size_t at, length;
};

static int peek(struct cursor *cursor)
{
    while (cursor->at < cursor->length && cursor->text[cursor->at] == ' ')
        cursor->at++;
    return cursor->at < cursor->length ? cursor->text[cursor->at] : -1;
}

static bool take(struct cursor *cursor, const char *word)
{
    size_t length = strlen(word);
    if (peek(cursor) < 0 || cursor->length - cursor->at < length ||
        memcmp(cursor->text + cursor->at, word, length) != 0)
        return false;
    cursor->at += length;
    return true;
}

/* Stops at MAX_RANK, which leaves the rest to be found unread. */
static struct labels take_letters(struct cursor *cursor)
{
    struct labels letters = {0};
    for (; letters.count < MAX_RANK; cursor->at++) {
        int next = peek(cursor);
        if (next >= 'A' && next <= 'Z')
            letters.at[letters.count++] = (uint8_t)(next - 'A');
        else if (next >= 'a' && next <= 'z')
            letters.at[letters.count++] = (uint8_t)(next - 'a' + N_LETTERS / 2);
        else
            break;
    }
    return letters;
}

/* An operand's ellipsis covers what its `rank` leaves over. For the output that is -1, and the
 * ellipsis has the `*widest` of theirs. */
static bool take_term(struct cursor *cursor, int rank, int *widest, struct labels *labels)
{
    *labels = take_letters(cursor);
    if (take(cursor, "...")) {
        struct labels after = take_letters(cursor);
        int width = rank < 0 ? *widest : rank - labels->count - after.count;
        if (width < 0 || labels->count + width + after.count > MAX_RANK)
            return false;
        *widest = MAX(*widest, width);
        for (int label = N_LABELS - width; label < N_LABELS; label++)
            labels->at[labels->count++] = (uint8_t)label;
        *labels = joined(*labels, after);
    }
    return rank < 0 || labels->count == rank;
}

static bool list_implicit_output(uint64_t single, int widest, struct labels *output)
{
    *output = (struct labels){0};
    for (int label = N_LABELS - widest; label < N_LABELS; label++)
        output->at[output->count++] = (uint8_t)label;
    for (int label = 0; label < N_LETTERS && output->count <= MAX_RANK; label++)
        if (single & LABEL_BIT(label))
            output->at[output->count++] = (uint8_t)label;
    return output->count <= MAX_RANK;
}

static bool parse(struct onnx_node *node, struct cursor *cursor, struct term *terms,
                  struct labels *output)
{
    uint64_t seen = 0, repeated = 0;
    int widest = 0;
    for (size_t i = 0; i < node->n_inputs; i++) {
        struct labels *labels = &terms[i].labels;
        terms[i].value = node->inputs[i];
        if ((i && !take(cursor, ",")) ||
            !take_term(cursor, onnx_rank(node, node->inputs[i]), &widest, labels))
            return false;
        for (int axis = 0; axis < labels->count; axis++) {
            repeated |= seen & LABEL_BIT(labels->at[axis]);
            seen |= LABEL_BIT(labels->at[axis]);
        }
    }
    bool has_output = take(cursor, "->") ? take_term(cursor, -1, &widest, output)
                                         : list_implicit_output(seen & ~repeated, widest, output);
    return has_output && peek(cursor) < 0 && !(set_of(*output) & ~seen) &&
           __builtin_popcountll(set_of(*output)) == output->count;
}

/* The term's axes that have those labels, in their order. `storage` holds the result. */
static struct ints axes_of(struct term term, struct labels labels, int64_t storage[MAX_RANK])
{
    size_t count = 0;
    for (int i = 0; i < labels.count; i++)
        if (place_of(term.labels, labels.at[i]) >= 0)
            storage[count++] = place_of(term.labels, labels.at[i]);
    return (struct ints){count, storage};
}

static struct value *sizes_at(struct graph *graph, struct term term, struct labels labels)
{
    int64_t axes[MAX_RANK];
    return sizes_of(graph, term.value, axes_of(term, labels, axes));
}

static struct value *product_at(struct graph *graph, struct term term, struct labels labels)
{
    struct value *product = size_fixed(graph, 1);
    for (int i = 0; i < labels.count; i++)
        product = emit_binary(graph, BINARY_MUL, product,
                              size_of(graph, term.value, place_of(term.labels, labels.at[i])));
    return product;
}

/* Puts the axes in that order, with a size of 1 for each label that the term lacks. */
static struct value *arrange(struct graph *graph, struct term term, struct labels order)
{
    int64_t perm[MAX_RANK], added[COUNT_OF(order.at)];
    size_t n_added = 0;
    for (int i = 0; i < order.count; i++)
        if (place_of(term.labels, order.at[i]) < 0)
            added[n_added++] = i;
    struct value *x = term.value;
    if (term.labels.count > 1)
        x = emit_transpose(graph, x, axes_of(term, order, perm));
    return n_added ? emit_unsqueeze(graph, x, (struct ints){n_added, added}) : x;
}

/* In a square of side n, laid flat, the diagonal is every (n + 1)th element. */
static struct term take_diagonal(struct graph *graph, struct term term, int first, int second)
{
    int64_t perm[MAX_RANK];
    struct labels labels = {0};
    for (int axis = 0; axis < term.labels.count; axis++) {
        if (axis != first && axis != second) {
            perm[labels.count] = axis;
            labels.at[labels.count++] = term.labels.at[axis];
        }
    }
    size_t n_others = (size_t)labels.count;
    perm[n_others] = first;
    perm[n_others + 1] = second;
    labels.at[labels.count++] = term.labels.at[first];

    struct value *side = size_of(graph, term.value, first);
    struct value *area = emit_binary(graph, BINARY_MUL, side, side);
    struct value *others = sizes_of(graph, term.value, (struct ints){n_others, perm});
    struct value *x = emit_transpose(graph, term.value, (struct ints){n_others + 2, perm});
    x = reshape_to(graph, x, sizes_join(graph, others, area));
    struct value *start = size_fixed(graph, 0), *axis = size_fixed(graph, -1);
    struct value *step = size_with(graph, side, BINARY_ADD, 1);
    return (struct term){graph_emit(graph, &op_slice, NULL, x, start, area, axis, step), labels};
}

static struct term without_repeats(struct graph *graph, struct term term)
{
    for (int axis = 1; axis < term.labels.count; axis++) {
        int first = place_of(term.labels, term.labels.at[axis]);
        if (first < axis) {
            term = take_diagonal(graph, term, first, axis);
            axis = 0;
        }
    }
    return term;
}

static struct term sum_all_but(struct graph *graph, struct term term, uint64_t kept)
{
    int64_t storage[MAX_RANK];
    struct ints axes = axes_of(term, those_in(term.labels, ~kept), storage);
    if (!axes.count)
        return term;
    struct reduce_attrs sum = {.kind = REDUCE_SUM};
    struct value *x = graph_emit(graph, &op_reduce, &sum, term.value, emit_ints(graph, axes));
    return (struct term){emit_squeeze(graph, x, axes), those_in(term.labels, kept)};
}

/* Broadcasts x to the other's sizes for those labels. That also checks them one by one, which a
 * product over their joined axis would not. */
static struct term stretch(struct graph *graph, struct term x, struct term other,
                           struct labels labels, bool must_check)
{
    for (int i = 0; i < labels.count && !graph_failed(graph); i++) {
        int axis = place_of(x.labels, labels.at[i]);
        int its_axis = place_of(other.labels, labels.at[i]);
        struct dim size = x.value->type.dims[axis];
        if (dim_same(size, other.value->type.dims[its_axis]) ||
            (!must_check && dim_is_const(size) && size.size != 1))
            continue;
        struct value *later = sizes_all_one(graph, x.labels.count - 1 - axis);
        struct value *sizes = sizes_join(graph, size_of(graph, other.value, its_axis), later);
        x.value = graph_emit(graph, &op_expand, NULL, x.value, sizes);
    }
    return x;
}

static struct term contract(struct graph *graph, struct term a, struct term b, uint64_t kept)
{
    uint64_t shared = set_of(a.labels) & set_of(b.labels);
    struct labels batch = those_in(a.labels, shared & kept), rows = those_in(a.labels, ~shared);
    struct labels inner = those_in(a.labels, shared & ~kept), columns = those_in(b.labels, ~shared);
    struct labels outer = joined(batch, rows), all = joined(outer, columns);
    if (all.count > MAX_RANK) {
        graph_fail(graph, ERROR_UNSUPPORTED, "a product of rank %d", all.count);
        return (struct term){0};
    }
    if (!inner.count) {
        struct value *left = arrange(graph, a, all);
        return (struct term){emit_binary(graph, BINARY_MUL, left, arrange(graph, b, all)), all};
    }

    a = stretch(graph, a, b, inner, true);
    b = stretch(graph, b, a, inner, false); /* weights stay constant */
    /* Without a batch the rows keep their axes, which makes the product a dense layer. */
    bool joins_rows = batch.count > 0;
    struct value *m = joins_rows ? product_at(graph, a, rows) : sizes_at(graph, a, rows);
    struct value *a_sizes =
        sizes_join(graph, sizes_at(graph, a, batch), m, product_at(graph, a, inner));
    struct value *b_sizes = sizes_join(graph, sizes_at(graph, b, batch),
                                       product_at(graph, b, inner), product_at(graph, b, columns));
    struct value *left = reshape_to(graph, arrange(graph, a, joined(outer, inner)), a_sizes);
    struct value *right =
        reshape_to(graph, arrange(graph, b, joined(joined(batch, inner), columns)), b_sizes);
    struct term y = {graph_emit(graph, &op_matmul, NULL, left, right), batch};
    struct value *sizes = sizes_join(graph, sizes_at(graph, y, batch), sizes_at(graph, a, rows),
                                     sizes_at(graph, b, columns));
    return (struct term){reshape_to(graph, y.value, sizes), all};
}

static struct value *lower_einsum(struct onnx_node *node)
{
    struct graph *graph = node->graph;
    ProtobufCBinaryData equation = onnx_string(node, onnx_required(node, "equation"));
    struct term terms[MOST_OPERANDS] = {0};
    struct labels output;
    if (!parse(node, &(struct cursor){equation.data, 0, equation.len}, terms, &output))
        return onnx_invalid(node, "the equation \"%.*s\" is faulty, or does not fit the inputs",
                            (int)MIN(equation.len, 80),
                            equation.len ? (const char *)equation.data : "");

    struct term y = {0};
    for (size_t i = 0; i < node->n_inputs && !graph_failed(graph); i++) {
        uint64_t later = set_of(output);
        for (size_t k = i + 1; k < node->n_inputs; k++)
            later |= set_of(terms[k].labels);
        struct term next = without_repeats(graph, terms[i]);
        next = sum_all_but(graph, next, later | set_of(y.labels));
        y = i ? contract(graph, y, next, later) : next;
    }
    return arrange(graph, y, output);
}

const struct onnx_operator onnx_einsum_operators[] = {
    {"Einsum", 1, MOST_OPERANDS, .lower = lower_einsum},
    {0},
};
