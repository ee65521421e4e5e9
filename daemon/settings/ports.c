#include "daemon/settings/ports.h"

#include <inttypes.h>
#include <stdio.h>

struct ports ports_of_model(const struct model_info *info)
{
    return (struct ports){info->n_inputs, info->n_outputs, info->inputs, .outputs = info->outputs};
}

static struct port_terms terms_at(const struct port_terms *terms, ptrdiff_t place)
{
    return terms ? terms[place] : (struct port_terms){.index = (size_t)place};
}

struct port_terms ports_input_terms(const struct ports *ports, const struct port *port)
{
    return terms_at(ports->input_terms, port - ports->inputs);
}

struct port_terms ports_output_terms(const struct ports *ports, const struct port *port)
{
    return terms_at(ports->output_terms, port - ports->outputs);
}

static bool all_begin_with(const struct port *ports, size_t count, int64_t size)
{
    for (size_t i = 0; i < count; i++)
        if (ports[i].shape.rank < 1 || ports[i].shape.dims[0] != size)
            return false;
    return count > 0;
}

int64_t ports_first_size(const struct ports *ports)
{
    int64_t size = ports->n_inputs ? ports->inputs[0].shape.dims[0] : 0;
    bool is_shared = all_begin_with(ports->inputs, ports->n_inputs, size) &&
                     all_begin_with(ports->outputs, ports->n_outputs, size);
    return is_shared ? size : 0;
}

struct port_names ports_names(const struct port *ports, size_t count)
{
    struct port_names names = {"none"};
    for (size_t i = 0, at = 0; i < count && at < sizeof names.text; i++)
        at += (size_t)snprintf(names.text + at, sizeof names.text - at, "%s'%s'", i ? ", " : "",
                               ports[i].name);
    return names;
}

bool ports_shape_fits(const struct shape *pattern, const struct shape *shape)
{
    bool fits = pattern->rank == RANK_UNKNOWN || pattern->rank == shape->rank;
    for (int axis = 0; fits && axis < pattern->rank; axis++)
        fits = pattern->dims[axis] < 0 || pattern->dims[axis] == shape->dims[axis];
    return fits;
}

/* Rewrites a shape that fits `from` as the one that fits `to`, which has as many -1s. */
static void reshape(const struct shape *from, const struct shape *to, struct shape *shape)
{
    struct shape result = *to;
    for (int axis = 0, source = 0; axis < to->rank; axis++) {
        if (to->dims[axis] >= 0)
            continue;
        while (from->dims[source] >= 0)
            source++;
        result.dims[axis] = shape->dims[source++];
    }
    *shape = result;
}

bool ports_take_input(const struct ports *ports, const struct port *port, struct shape *shape,
                      struct error *err)
{
    if (!ports->input_terms)
        return true; /* the engine checks its own */
    if (!ports_shape_fits(&port->shape, shape))
        return error_set(err, ERROR_INVALID, "input '%s' has shape %s, but the model takes %s%s",
                         port->name, shape_text(shape).text, shape_text(&port->shape).text,
                         ports_have_batch(ports) && shape->rank + 1 == port->shape.rank
                             ? ", whose first size is the batch"
                             : "");
    const struct port_terms *terms = &ports->input_terms[port - ports->inputs];
    if (terms->is_reshaped)
        reshape(&port->shape, &terms->inner_shape, shape);
    return true;
}

bool ports_check_batch(const struct ports *ports, const struct tensor *inputs, struct error *err)
{
    const char *first = NULL;
    int64_t batch = 0;
    for (size_t i = 0; ports->max_batch_size && i < ports->n_inputs; i++) {
        const struct tensor *input = &inputs[ports->input_terms[i].index];
        const char *name = ports->inputs[i].name;
        if (input->dtype == DTYPE_NONE)
            continue;
        if (first && input->shape.dims[0] != batch)
            return error_set(err, ERROR_INVALID,
                             "input '%s' has a batch of %" PRId64 ", but input '%s' has %" PRId64,
                             name, input->shape.dims[0], first, batch);
        first = name;
        batch = input->shape.dims[0];
        if (batch < 1 || batch > ports->max_batch_size)
            return error_set(err, ERROR_INVALID,
                             "input '%s' has a batch of %" PRId64 ", but the batch-size must be "
                             "from 1 to the model's max_batch_size, %d",
                             name, batch, ports->max_batch_size);
    }
    return true;
}

bool ports_give_output(const struct ports *ports, const struct port *port, struct shape *shape,
                       struct error *err)
{
    const struct port_terms *terms =
        ports->output_terms ? &ports->output_terms[port - ports->outputs] : NULL;
    if (!terms || !terms->is_reshaped)
        return true;
    if (!ports_shape_fits(&terms->inner_shape, shape))
        return error_set(err, ERROR_INVALID,
                         "output '%s' came out as %s, but its reshape in config.pbtxt expects %s",
                         port->name, shape_text(shape).text, shape_text(&terms->inner_shape).text);
    reshape(&terms->inner_shape, &port->shape, shape);
    return true;
}
