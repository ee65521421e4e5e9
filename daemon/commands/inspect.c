#include "daemon/commands/inspect.h"

#include "daemon/commands/report.h"
#include "daemon/commands/trial_gpu.h"
#include "daemon/util/sample.h"
#include "engine/trim.h"

static void print_ports(struct buffer *out, const char *role, const struct port *ports,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%-9s%s %s %s", role, ports[i].name, dtype_wire_name(ports[i].dtype),
                      shape_text(&ports[i].shape).text);
        if (ports[i].alias)
            buffer_printf(out, ", also called %s", ports[i].alias);
        buffer_puts(out, "\n");
    }
}

/* The arena depends on the request, so it is given for the plainest one, where there is such. */
static void print_arena(struct buffer *out, struct model *model)
{
    struct error why;
    SCOPED(sample) sample = {0};
    if (!sample_init_unfilled(&sample, model, NULL, &why) ||
        !binding_info(sample.binding)->outputs) {
        buffer_puts(out, "arena    depends on the request; --profile with --shape shows it\n");
        return;
    }
    const struct binding_info *info = binding_info(sample.binding);
    buffer_printf(out, "arena    %s in %zu steps, for ", size_text(info->arena_bytes).text,
                  info->n_steps);
    sample_describe(&sample, out);
    buffer_puts(out, "\n");
}

bool inspect_model(const struct settings *settings, struct error *err)
{
    const char *path = settings->inspect_file;
    struct model_options options = settings_model_options(settings);
    options.trusts_gpus = true; /* nothing is run */
    SCOPED(trial_gpu) trial = {0};
    if (!trial_gpu_init(&trial, settings, path, &options, err))
        return false;
    OWNED(model) *model = model_load(path, &options, err);
    if (!model)
        return false;
    const struct model_info *info = model_info(model);

    SCOPED(buffer) out = {0};
    buffer_printf(&out, "model    %s (%s)\n", path, info->format);
    print_ports(&out, "input", info->inputs, info->n_inputs);
    print_ports(&out, "output", info->outputs, info->n_outputs);
    buffer_printf(&out, "weights  %s\n", size_text(info->weight_bytes).text);
    print_arena(&out, model);
    buffer_printf(&out, "kernels  %s\n",
                  kernel_family_name(kernel_family_resolve(options.kernels)));
    if (info->unmerged_reason)
        buffer_printf(&out, "batching no: %s\n", info->unmerged_reason);
    else
        buffer_printf(&out, "batching yes%s\n",
                      info->rebatched ? ", though the file fixes the batch at 1" : "");
    trim_describe(model, &out);
    trial_gpu_describe(&trial, model, &out);
    buffer_puts(&out, "\noptimised graph:\n");
    model_print_graph(model, &out);
    if (trial.gpu && !model_placement(model, trial.gpu).refusal) {
        buffer_puts(&out, "\nplacement:\n");
        model_print_placement(model, trial.gpu, &out);
    }
    return report_write(&out, err);
}
