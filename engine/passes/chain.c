/* engine/passes/chain.c: joins neighbouring layers into a Chain, where an image between them would
 * crowd the second-level cache. */
#include "engine/ops/chain/chain.h"

#include <string.h>

#include "engine/ops/operands.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "kernels/kernels.h"

enum {
    /* Each thread computes again the rows that a tall kernel reaches beyond its share. */
    MOST_TALL_KERNELS = 3,
    /* Where sizes vary, go by the rule that networks grow wide as their images shrink. */
    GUESSED_PIXELS = 80 * 80,
    GUESSED_WIDE_CHANNELS = 160,
};

struct candidate {
    struct node *nodes[CHAIN_MOST_LAYERS];
    size_t count;
};

static bool is_image(const struct value *value)
{
    return value->type.dtype == DTYPE_F32 && value->type.rank == 4;
}

static size_t image_bytes(const struct value *value)
{
    struct dim count = type_span(&value->type, 1, 4);
    if (dim_is_const(count))
        return (size_t)MIN(count.size, INT32_MAX) * sizeof(float);
    size_t channels = (size_t)value->type.dims[3].size;
    return channels > GUESSED_WIDE_CHANNELS ? 0 : GUESSED_PIXELS * channels * sizeof(float);
}

static int64_t kernel_height(const struct node *node)
{
    if (node->op == &op_pool)
        return ((const struct pool_attrs *)node->attrs)->kernel[0];
    bool has_window = node->op == &op_conv && node->inputs[CONV_FILTER]->type.rank == 4;
    return has_window ? node->inputs[CONV_FILTER]->type.dims[1].size : 1;
}

static bool window_suits(const struct node *node, const struct window *window)
{
    return window->dilations[0] == 1 && window->pads_before[0] < kernel_height(node) &&
           window->pads_after[0] < kernel_height(node);
}

static bool conv_suits(const struct node *node)
{
    const struct value *filter = node->inputs[CONV_FILTER], *bias = node->inputs[CONV_BIAS];
    return filter->is_constant && (!bias || bias->is_constant) && filter->type.dims[0].size > 0 &&
           dim_is_const(node->inputs[CONV_X]->type.dims[3]) &&
           (filter->type.rank == 2 ||
            window_suits(node, &((const struct conv_attrs *)node->attrs)->window));
}

/* A strip cannot be stopped, so its window must be small. */
static bool pool_suits(const struct node *node)
{
    enum { MOST_TAPS = 1024 };
    const struct pool_attrs *attrs = node->attrs;
    return window_suits(node, &attrs->window) && attrs->kernel[0] <= MOST_TAPS &&
           attrs->kernel[1] <= MOST_TAPS / MAX(attrs->kernel[0], 1);
}

static int index_of(const struct candidate *candidate, const struct value *value)
{
    for (size_t i = 0; value && i < candidate->count; i++)
        if (candidate->nodes[i] == value->producer)
            return (int)i;
    return -1;
}

static bool concat_suits(const struct candidate *candidate, const struct node *node)
{
    int64_t axis = ((const struct axis_attrs *)node->attrs)->axis;
    for (size_t i = 0; i < node->n_inputs; i++)
        if (index_of(candidate, node->inputs[i]) < 0 ||
            (!match_sole(node->inputs[i], &op_conv) && !match_sole(node->inputs[i], &op_pool)))
            return false;
    return (axis == 3 || axis == -1) && node->n_inputs <= CHAIN_LAYER_INPUTS;
}

static bool binary_suits(const struct node *node)
{
    for (size_t i = 0; i < node->n_inputs; i++) {
        const struct type *in = &node->inputs[i]->type;
        if (in->dtype != DTYPE_F32 || in->rank == RANK_UNKNOWN ||
            (in->rank == 3 && !dim_is(in->dims[0], 1)))
            return false;
    }
    return true;
}

/* What the node would be as the candidate's next layer. */
static enum chain_kind kind_of(const struct candidate *candidate, const struct node *node)
{
    int64_t perm[MAX_RANK];
    const struct type *out = &node->outputs[0]->type;
    if (!is_image(node->outputs[0]) || !dim_is_const(out->dims[3]) || dim_is(out->dims[1], 1))
        return CHAIN_NONE;
    if (node->op == &op_conv && conv_suits(node))
        return CHAIN_CONV;
    if (node->op == &op_pool && pool_suits(node))
        return CHAIN_POOL;
    if (node->op == &op_concat && concat_suits(candidate, node))
        return CHAIN_CONCAT;
    if (node->op == &op_binary && binary_suits(node))
        return CHAIN_BINARY;
    if (match_transpose(node->outputs[0], perm) && index_of(candidate, node->inputs[0]) < 0 &&
        memcmp(perm, (int64_t[]){0, 2, 3, 1}, 4 * sizeof *perm) == 0)
        return CHAIN_TO_PIXELS;
    return node->op == &op_unary ? CHAIN_UNARY : CHAIN_NONE;
}

/* Winograd's weights are four times the filter's. */
static size_t weight_bytes(const struct node *node)
{
    if (node->op != &op_conv)
        return 0;
    struct tensor filter = value_tensor(node->inputs[CONV_FILTER]);
    bool may_grow = kernel_height(node) == 3 && filter.shape.dims[3] >= 16;
    return tensor_bytes(&filter) * (may_grow ? 4 : 1);
}

/* Whether only the last layer's result is used outside, and is one that a chain can end in. */
static bool is_closed(const struct candidate *candidate)
{
    size_t uses = 0, inner_uses = 0;
    for (size_t i = 0; i < candidate->count; i++) {
        const struct node *node = candidate->nodes[i];
        uses += i + 1 < candidate->count ? node->outputs[0]->n_uses : 0;
        for (size_t j = 0; j < node->n_inputs; j++)
            inner_uses += index_of(candidate, node->inputs[j]) >= 0;
    }
    const struct op *last = candidate->nodes[candidate->count - 1]->op;
    return uses == inner_uses && (last == &op_conv || last == &op_pool || last == &op_concat);
}

/* The mean over the image that a squeeze-excite block takes next, before it scales the image. */
static struct node *find_squeeze(const struct node *last)
{
    struct node *mean = last->next;
    struct error ignored;
    unsigned axes;
    if (!mean || mean->op != &op_reduce || mean->inputs[0] != last->outputs[0] ||
        ((const struct reduce_attrs *)mean->attrs)->kind != REDUCE_MEAN || !mean->inputs[1] ||
        !mean->inputs[1]->is_constant ||
        !axes_resolve(&mean->inputs[1]->type, 4, true, &axes, &ignored) ||
        axes != (AXIS_BIT(1) | AXIS_BIT(2)))
        return NULL;
    return mean;
}

/* Of the runs of nodes from `first` on that hide a large image, the one that ends in the smallest;
 * or the first to end in one that fits the cache well. One layer will do if it can take a mean. */
static struct candidate find_chain(struct node *first, size_t cache_bytes)
{
    struct candidate all = {0}, best = {0};
    size_t weights = 0, tall_kernels = 0, inputs = 0, largest = 0, best_bytes = SIZE_MAX;
    for (struct node *node = first; node && all.count < CHAIN_MOST_LAYERS; node = node->next) {
        if (kind_of(&all, node) == CHAIN_NONE)
            break;
        weights += weight_bytes(node);
        tall_kernels += all.count > 0 && kernel_height(node) > 1;
        for (size_t i = 0; i < node->n_inputs; i++)
            inputs += node->inputs[i] && index_of(&all, node->inputs[i]) < 0;
        if (weights > cache_bytes / 3 || tall_kernels > MOST_TALL_KERNELS ||
            inputs > CHAIN_MOST_INPUTS)
            break;

        all.nodes[all.count++] = node;
        size_t bytes = image_bytes(node->outputs[0]);
        bool gains = largest > cache_bytes / 2 || (all.count == 1 && find_squeeze(node));
        if (gains && bytes <= best_bytes && is_closed(&all)) {
            best = all;
            best_bytes = bytes;
        }
        if (bytes <= cache_bytes / 4 && is_closed(&all))
            break;
        largest = MAX(largest, bytes);
    }
    return best;
}

/* A sweep has not yet reached the later layers, whose inputs may have been replaced. */
static struct value *current(struct value *value)
{
    while (value->replacement)
        value = value->replacement;
    return value;
}

static void join(struct graph *graph, const struct candidate *candidate)
{
    struct chain_attrs attrs = {.n_layers = candidate->count};
    struct value *inputs[CHAIN_MOST_INPUTS];
    size_t n_inputs = 0;
    struct candidate earlier = *candidate;
    for (size_t i = 0; i < candidate->count; i++) {
        const struct node *node = candidate->nodes[i];
        struct chain_layer *layer = &attrs.layers[i];
        earlier.count = i;
        layer->kind = kind_of(&earlier, node);
        memcpy(&layer->attrs, node->attrs, node->op->attrs_bytes);
        for (size_t j = 0; j < CHAIN_LAYER_INPUTS; j++) {
            struct value *input = j < node->n_inputs ? node->inputs[j] : NULL;
            int producer = index_of(candidate, input);
            layer->inputs[j] = !input          ? CHAIN_ABSENT
                               : producer >= 0 ? CHAIN_RESULTS + producer
                                               : (int)n_inputs;
            if (input && producer < 0)
                inputs[n_inputs++] = current(input);
        }
    }

    struct node *last = candidate->nodes[candidate->count - 1], *mean = find_squeeze(last);
    graph->cursor = last;
    graph->node_name = last->name;
    struct node *chain = graph_add_node(graph, &op_chain, &attrs, inputs, n_inputs, mean ? 2 : 1);
    if (!chain)
        return;
    if (mean) {
        graph->node_name = mean->name;
        graph_replace(
            graph, mean->outputs[0],
            graph_emit(graph, &op_reduce, mean->attrs, chain->outputs[1], mean->inputs[1]));
    }
    graph_replace(graph, last->outputs[0], chain->outputs[0]);
}

bool chain_layers(struct graph *graph, const struct kernels *kernels)
{
    if (kernels->family == KERNELS_REFERENCE || kernels->family == KERNELS_BLAS)
        return true;
    for (struct node *node = graph->first; node && !graph_failed(graph);) {
        struct candidate found = find_chain(node, kernels->cache_bytes);
        if (!found.count) {
            node = node->next;
            continue;
        }
        struct node *last = found.nodes[found.count - 1], *mean = find_squeeze(last);
        node = mean ? mean->next : last->next;
        join(graph, &found);
    }
    return graph_sweep(graph, NULL, NULL);
}
