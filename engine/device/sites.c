/* engine/device/sites.c: shares a program's nodes between the GPU and the CPU.
 *
 * Heavy nodes go to the GPU. Light ones join them where that costs no further trip. */
#include "engine/device/sites.h"

#include "engine/ops/view.h"

struct value_notes {
    bool is_shapely;    /* it follows from shapes and constants alone */
    bool follows_heavy; /* on the GPU, all the way from a heavy node */
    bool is_read_by_cpu;
    size_t phase;
};

struct chooser {
    struct site *sites;
    const struct program *program;
    struct value_notes *notes; /* by id */
};

bool node_is_heavy(const struct node *node)
{
    const struct op *op = node->op;
    return op == &op_conv || op == &op_qconv || op == &op_conv_integer || op == &op_matmul ||
           op == &op_attend;
}

unsigned site_host_inputs(const struct site *site, const struct node *node)
{
    return node->op->deciding_inputs | (site->op ? site->op->host_inputs : 0);
}

bool instruction_reads_elements(const struct instruction *instruction)
{
    return instruction->computed == COMPUTED_AT_RUN &&
           !(instruction->node->op->traits & OP_READS_NO_ELEMENTS);
}

/* Notes which outputs are shapely, and returns whether the node only works out a few sizes. */
static bool note_shapeliness(struct value_notes *notes, const struct instruction *instruction)
{
    const struct node *node = instruction->node;
    bool is_shapely = true, is_small = true;
    for (size_t i = 0; instruction_reads_elements(instruction) && i < node->n_inputs; i++)
        if (node->inputs[i] && !node->inputs[i]->is_constant)
            is_shapely &= notes[node->inputs[i]->id].is_shapely;
    for (size_t i = 0; i < node->n_outputs; i++) {
        notes[node->outputs[i]->id].is_shapely = is_shapely;
        is_small &= node->outputs[i]->type.rank == 0 || node->outputs[i]->type.rank == 1;
    }
    return is_shapely && is_small;
}

static const struct cuda_op *find_op(const struct gpu *gpu, const struct node *node,
                                     enum precision precision)
{
    struct cuda_node asked = {node, gpu->device, precision, DTYPE_F32};
    const struct cuda_op *op = gpu->module->find_op(&asked);
    for (size_t i = 0; op && i < node->n_inputs; i++)
        if (op_input_in(op->host_inputs & ~node->op->deciding_inputs, i) && node->inputs[i] &&
            !node->inputs[i]->is_constant)
            return NULL;
    return op;
}

/* Puts on the GPU all that it can run. Returns whether that is all the real work. */
static bool offer_all(const struct chooser *chooser, const struct gpu *gpu,
                      enum precision precision)
{
    bool took_all = true;
    for (size_t at = 0; at < chooser->program->n_instructions; at++) {
        const struct instruction *instruction = &chooser->program->instructions[at];
        struct site *site = &chooser->sites[at];
        site->floats = DTYPE_F32;
        if (note_shapeliness(chooser->notes, instruction) ||
            !instruction_reads_elements(instruction))
            continue;
        bool is_view = instruction->node->op->is_view == view_always;
        if (!is_view)
            site->op = find_op(gpu, instruction->node, site_precision(site, precision));
        site->is_work = true;
        site->is_supported = is_view || site->op;
        site->kind = site->is_supported ? SITE_GPU : SITE_CPU;
        took_all &= site->is_supported;
    }
    return took_all;
}

static void note_followers(const struct chooser *chooser)
{
    for (size_t at = 0; at < chooser->program->n_instructions; at++) {
        const struct node *node = chooser->program->instructions[at].node;
        bool follows = node_is_heavy(node);
        for (size_t i = 0; i < node->n_inputs; i++)
            follows |= node->inputs[i] && chooser->notes[node->inputs[i]->id].follows_heavy;
        for (size_t i = 0; i < node->n_outputs; i++)
            chooser->notes[node->outputs[i]->id].follows_heavy =
                follows && chooser->sites[at].kind == SITE_GPU;
    }
}

/* A light node that neither follows a heavy one nor feeds only the GPU would make a round trip. */
static void recall_strays(const struct chooser *chooser)
{
    const struct program *program = chooser->program;
    struct value_notes *notes = chooser->notes;
    for (size_t i = 0; i < program->graph->n_outputs; i++)
        notes[program->graph->outputs[i].value->id].is_read_by_cpu = true;
    for (size_t at = program->n_instructions; at-- > 0;) {
        const struct node *node = program->instructions[at].node;
        for (size_t i = 0; i < node->n_outputs; i++)
            if (notes[node->outputs[i]->id].is_read_by_cpu &&
                !notes[node->outputs[i]->id].follows_heavy)
                chooser->sites[at].kind = SITE_CPU;
        if (chooser->sites[at].kind != SITE_CPU ||
            !instruction_reads_elements(&program->instructions[at]))
            continue;
        for (size_t i = 0; i < node->n_inputs; i++)
            if (node->inputs[i])
                notes[node->inputs[i]->id].is_read_by_cpu = true;
    }
}

/* Each node runs in the first phase of its device that has its inputs, whatever the graph's order.
 */
static void assign_phases(const struct chooser *chooser)
{
    for (size_t at = 0; at < chooser->program->n_instructions; at++) {
        const struct instruction *instruction = &chooser->program->instructions[at];
        const struct node *node = instruction->node;
        struct site *site = &chooser->sites[at];
        site->phase = 0;
        for (size_t i = 0; instruction_reads_elements(instruction) && i < node->n_inputs; i++)
            if (node->inputs[i])
                site->phase = MAX(site->phase, chooser->notes[node->inputs[i]->id].phase);
        site->phase += site->phase % 2 != (site->kind == SITE_GPU);
        for (size_t i = 0; i < node->n_outputs; i++)
            chooser->notes[node->outputs[i]->id].phase = site->phase;
    }
}

/* `has_heavy` has room for every phase. Returns whether there were any such. */
static bool recall_light_phases(const struct chooser *chooser, bool *has_heavy)
{
    size_t count = chooser->program->n_instructions;
    struct site *sites = chooser->sites;
    for (size_t at = 0; at < count; at++)
        has_heavy[sites[at].phase] = false;
    for (size_t at = 0; at < count; at++)
        has_heavy[sites[at].phase] |= node_is_heavy(chooser->program->instructions[at].node);
    bool any = false;
    for (size_t at = 0; at < count; at++) {
        if (sites[at].kind == SITE_GPU && !has_heavy[sites[at].phase]) {
            sites[at].kind = SITE_CPU;
            any = true;
        }
    }
    return any;
}

bool sites_choose(struct site *sites, const struct program *program, const struct gpu *gpu,
                  enum precision precision, bool may_be_light, struct error *err)
{
    AUTO_FREE struct value_notes *notes = mem_new(program->n_values, sizeof *notes);
    AUTO_FREE bool *has_heavy = mem_new(program->n_instructions + 1, sizeof *has_heavy);
    if (!notes || !has_heavy)
        return error_no_memory(err);
    struct chooser chooser = {sites, program, notes};
    if (offer_all(&chooser, gpu, precision) && may_be_light) {
        assign_phases(&chooser);
        return true;
    }
    note_followers(&chooser);
    recall_strays(&chooser);
    do
        assign_phases(&chooser);
    while (recall_light_phases(&chooser, has_heavy));
    return true;
}
