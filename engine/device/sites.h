/* engine/device/sites.h: decides where each node of a program runs, and how it stores floats. */
#pragma once
#include "engine/device/device.h"
#include "engine/plan/program.h"

enum { GREATEST_HALF = 65504 };

enum site_kind {
    SITE_CPU, /* so too the nodes that make no step */
    SITE_GPU,
    SITE_CONVERT, /* to `floats`, from the other storage type */
    SITE_UPLOAD,
    SITE_DOWNLOAD,
};

/* There is one for each of a program's instructions. */
struct site {
    enum site_kind kind;
    size_t phase;             /* steps run in this order; the GPU has the odd ones */
    const struct cuda_op *op; /* of SITE_GPU, unless the node is always a view */
    enum dtype floats;        /* how its f32 outputs are stored */
    bool is_work;             /* it runs, and on more than a few sizes */
    bool is_supported;

    const void *weights;
    void *host;
    unsigned packed_inputs;
};

/* Whether the node is worth a trip to the GPU by itself. */
bool node_is_heavy(const struct node *node);
/* Whether it runs with each request, and needs more of its inputs than their shapes. */
bool instruction_reads_elements(const struct instruction *instruction);
/* The inputs that a node on the GPU reads on the host. */
unsigned site_host_inputs(const struct site *site, const struct node *node);

/* Chooses between SITE_CPU and SITE_GPU, with f32 storage. The sites start zeroed. A program with
 * no heavy node goes to the GPU only if `may_be_light` and all of it can. */
bool sites_choose(struct site *sites, const struct program *program, const struct gpu *gpu,
                  enum precision precision, bool may_be_light, struct error *err);

/* For fp16: has the GPU's sites store halves, wherever that is safe. */
bool sites_choose_halves(struct site *sites, const struct program *program, const struct gpu *gpu,
                         struct error *err);

/* Adds the transfers and conversions to the graph, and lists the program anew. Returns its new
 * sites, which the graph owns. */
struct site *sites_connect(const struct site *sites, struct program *program, struct error *err);

/* What a node computes in, in a model of that precision. */
static inline enum precision site_precision(const struct site *site, enum precision model)
{
    return model == PRECISION_FP16 && site->floats != DTYPE_F16 ? PRECISION_FP32 : model;
}
