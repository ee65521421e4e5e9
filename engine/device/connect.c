/* engine/device/connect.c: adds a node wherever a value crosses between devices or storage types.
 *
 * Only f32 crosses the bus, and the GPU converts it. The graph's types go on saying f32. */
#include "engine/device/sites.h"

static bool infer(const struct inference *q, struct error *err UNUSED)
{
    type_copy_dims(q->out, q->in[0]);
    return true;
}

#define CROSSING(label)                                                   \
    {                                                                     \
        .name = (label), .min_inputs = 1, .max_inputs = 1, .infer = infer \
    }
static const struct op op_upload = CROSSING("Upload"), op_download = CROSSING("Download"),
                       op_to_half = CROSSING("ToHalf"), op_to_float = CROSSING("ToFloat");

enum form { FORM_HOST, FORM_GPU, FORM_HALF, N_FORMS };

/* A value of the original graph, in each of the forms that it has so far. */
struct forms {
    struct value *as[N_FORMS];
    size_t gpu_phase; /* the first in which the GPU can have it */
};

struct connector {
    struct graph *graph;
    struct forms *forms; /* by id */
    struct site *sites;
    size_t n_sites;
};

static struct value *cross(struct connector *connector, const struct op *op, struct value *from,
                           struct site site)
{
    struct value *to = graph_emit(connector->graph, op, NULL, from);
    if (to)
        connector->sites[connector->n_sites++] = site;
    return to;
}

static struct value *value_in_form(struct connector *connector, struct value *value, enum form form)
{
    struct forms *forms = &connector->forms[value->id];
    struct value **as = forms->as;
    struct site site = {.phase = forms->gpu_phase, .floats = DTYPE_F32};
    if (!as[form] && !as[FORM_GPU]) {
        site.kind = as[FORM_HALF] ? SITE_CONVERT : SITE_UPLOAD;
        as[FORM_GPU] = cross(connector, as[FORM_HALF] ? &op_to_float : &op_upload, value, site);
    }
    if (!as[form]) {
        site.kind = form == FORM_HALF ? SITE_CONVERT : SITE_DOWNLOAD;
        site.floats = form == FORM_HALF ? DTYPE_F16 : DTYPE_F32;
        as[form] =
            cross(connector, form == FORM_HALF ? &op_to_half : &op_download, as[FORM_GPU], site);
    }
    return as[form];
}

static enum form form_at(const struct site *site, const struct value *value)
{
    if (site->kind == SITE_CPU)
        return FORM_HOST;
    return site->floats == DTYPE_F16 && value->type.dtype == DTYPE_F32 ? FORM_HALF : FORM_GPU;
}

/* Constants need no node: they are resident wherever they are read. */
static void redirect(struct connector *connector, struct value **use, const struct site *reader)
{
    struct value *old = *use;
    if (!old || old->is_constant)
        return;
    struct value *value = value_in_form(connector, old, form_at(reader, old));
    if (!value)
        return;
    old->n_uses--;
    value->n_uses++;
    *use = value;
}

static void connect_node(struct connector *connector, const struct instruction *instruction,
                         const struct site *site)
{
    struct node *node = instruction->node->outputs[0]->producer;
    connector->graph->cursor = node;
    connector->graph->node_name = node->name;
    for (size_t i = 0; instruction_reads_elements(instruction) && i < node->n_inputs; i++)
        if (site->kind == SITE_CPU || !op_input_in(site_host_inputs(site, node), i))
            redirect(connector, &node->inputs[i], site);

    connector->sites[connector->n_sites++] = *site;
    for (size_t i = 0; i < node->n_outputs; i++) {
        struct forms *forms = &connector->forms[node->outputs[i]->id];
        forms->as[form_at(site, node->outputs[i])] = node->outputs[i];
        forms->gpu_phase = site->phase | 1;
    }
}

struct site *sites_connect(const struct site *sites, struct program *program, struct error *err)
{
    struct graph *graph = program->graph;
    AUTO_FREE struct forms *forms = mem_new(program->n_values, sizeof *forms);
    size_t most_sites = program->n_instructions + (N_FORMS - 1) * program->n_values;
    struct connector connector = {graph, forms, graph_alloc(graph, most_sites, sizeof *sites), 0};
    if (!forms || !connector.sites) {
        error_no_memory(err);
        return NULL;
    }
    for (size_t i = 0; i < graph->n_inputs; i++) {
        struct value *input = graph->inputs[i].value;
        forms[input->id] = (struct forms){.as[FORM_HOST] = input, .gpu_phase = 1};
    }
    for (size_t at = 0; at < program->n_instructions; at++)
        connect_node(&connector, &program->instructions[at], &sites[at]);
    graph->cursor = NULL;
    for (size_t i = 0; i < graph->n_outputs; i++) {
        graph->node_name = graph->outputs[i].name;
        redirect(&connector, &graph->outputs[i].value, &(struct site){.kind = SITE_CPU});
    }

    if (!program_list(program, err))
        return NULL;
    for (size_t at = 0; at < program->n_instructions; at++)
        program->instructions[at].is_elsewhere = connector.sites[at].kind != SITE_CPU;
    return connector.sites;
}
