#include "daemon/model/ensemble.h"

#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "daemon/model/model_config.h"
#include "daemon/util/spelling.h"
#include "daemon/vision/vision.h"

/* Shapes. */

static bool may_be_equal(const struct shape *a, const struct shape *b)
{
    if (a->rank == RANK_UNKNOWN || b->rank == RANK_UNKNOWN)
        return true;
    bool may_be = a->rank == b->rank;
    for (int axis = 0; may_be && axis < a->rank; axis++)
        may_be = a->dims[axis] < 0 || b->dims[axis] < 0 || a->dims[axis] == b->dims[axis];
    return may_be;
}

bool ensemble_adapt_shape(struct shape *shape, bool is_batched, const struct tensor_form *wanted)
{
    if (may_be_equal(shape, &wanted->shape))
        return true;
    struct shape adapted = {.rank = wanted->shape.rank, .dims = {1}};
    if (wanted->is_batched && adapted.rank == shape->rank + 1)
        memcpy(adapted.dims + 1, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    else if (is_batched && adapted.rank == shape->rank - 1 &&
             (shape->dims[0] == 1 || shape->dims[0] < 0))
        memcpy(adapted.dims, shape->dims + 1, (size_t)adapted.rank * sizeof *shape->dims);
    else
        return false;
    if (!may_be_equal(&adapted, &wanted->shape))
        return false;
    *shape = adapted;
    return true;
}

static struct tensor_form form_of(const struct version *version, const struct port *port)
{
    return (struct tensor_form){port->dtype, port->shape, model_config_max_batch_size(version) > 0};
}

/* The steps see the ensemble's own ports from the inside. */
static struct tensor_form inner_form_of(const struct version *version, const struct port *port,
                                        struct port_terms terms)
{
    struct tensor_form form = form_of(version, port);
    if (terms.is_reshaped)
        form.shape = terms.inner_shape;
    return form;
}

/* Joining. */

struct joining {
    struct version *version;
    struct ensemble *ensemble;
    struct name_map tensors;
};

static void joining_clear(struct joining *joining)
{
    name_map_clear(&joining->tensors);
}

static ptrdiff_t number_of(const struct model_settings *settings, const struct ensemble_step *step)
{
    return step - settings->steps + 1;
}

bool ensemble_blame(const struct model_settings *settings, const struct ensemble_step *step,
                    struct error *err)
{
    error_prefix(err, "%s: step %td (model '%s')", step->place, number_of(settings, step),
                 step->model_name);
    return false;
}

bool ensemble_refuse_version(const struct model_settings *settings,
                             const struct ensemble_step *step, struct error *err)
{
    if (step->model_version < 0)
        error_record(err, ERROR_INVALID, "that model serves no version");
    else
        error_record(err, ERROR_INVALID,
                     "that model does not serve version %" PRId64
                     "; it needs that folder, and a version policy that picks it",
                     step->model_version);
    return ensemble_blame(settings, step, err);
}

static bool add_tensor(struct joining *joining, struct ensemble_tensor tensor, struct error *err)
{
    const struct ensemble_tensor *twin = name_map_get(&joining->tensors, tensor.name);
    if (twin && twin->maker)
        return error_set(err, ERROR_INVALID, "it makes the tensor '%s', but so does step %td",
                         tensor.name, number_of(&joining->version->settings, twin->maker));
    if (twin)
        return error_set(err, ERROR_INVALID,
                         "it makes the tensor '%s', which is an input of the ensemble",
                         tensor.name);
    struct ensemble_tensor *added = &joining->ensemble->tensors[joining->ensemble->n_tensors++];
    *added = tensor;
    return name_map_put(&joining->tensors, added->name, added) || error_no_memory(err);
}

static bool refuse_port(const char *role, const char *name, const struct port_map *side,
                        struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "%s_map has the key '%s', which must name an %s of the model; it has %s", role,
                     name, role, ports_names(side->ports, side->count).text);
}

/* Fills in all but the tensor. An alias could name a port a second time, so `is_mapped` has a flag
 * for each of that side. */
static const struct port *join_port(const struct joined_step *step, bool is_input, size_t index,
                                    bool *is_mapped, struct error *err)
{
    const struct version *member = step->member;
    const struct port_map *side = is_input ? &member->inputs : &member->outputs;
    const char *name = (is_input ? step->written->inputs : step->written->outputs)[index].port;
    const struct port *port = port_map_get(side, name);
    if (!port) {
        refuse_port(is_input ? "input" : "output", name, side, err);
        return NULL;
    }
    if (is_mapped[port - side->ports]) {
        error_record(err, ERROR_INVALID, "it maps '%s' under two names", port->name);
        return NULL;
    }
    is_mapped[port - side->ports] = true;
    struct joint *joints = is_input ? step->inputs : step->outputs;
    joints[index] = (struct joint){.port = port->name, .form = form_of(member, port)};
    return port;
}

static bool join_outputs(struct joining *joining, const struct joined_step *step, struct error *err)
{
    const struct version *member = step->member;
    AUTO_FREE bool *is_mapped = mem_new(member->ports.n_outputs + 1, sizeof *is_mapped);
    if (!is_mapped)
        return error_no_memory(err);
    for (size_t i = 0; i < step->written->n_outputs; i++) {
        const struct port *port = join_port(step, false, i, is_mapped, err);
        if (!port)
            return false;
        struct ensemble_tensor tensor = {step->written->outputs[i].tensor, step->outputs[i].form,
                                         .maker = step->written};
        if (member->settings.labels)
            tensor.labels =
                &member->settings.labels[ports_output_terms(&member->ports, port).index];
        step->outputs[i].tensor = joining->ensemble->n_tensors;
        if (!add_tensor(joining, tensor, err))
            return false;
    }
    return true;
}

static bool refuse_tensor(const struct ensemble *ensemble, const char *name, struct error *err)
{
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < ensemble->n_tensors; i++)
        spelling_offer(&spelling, ensemble->tensors[i].name);
    if (spelling.nearest)
        return error_set(err, ERROR_INVALID, "no step makes the tensor '%s'; did you mean '%s'?",
                         name, spelling.nearest);
    return error_set(err, ERROR_INVALID, "no step makes the tensor '%s'", name);
}

static bool join_tensor(const struct joining *joining, const char *name, const char *role,
                        struct joint *joint, struct error *err)
{
    const struct ensemble_tensor *tensor = name_map_get(&joining->tensors, name);
    if (!tensor)
        return refuse_tensor(joining->ensemble, name, err);
    joint->tensor = (size_t)(tensor - joining->ensemble->tensors);
    const struct tensor_form *made = &tensor->form, *wanted = &joint->form;
    struct shape shape = made->shape;
    if (made->dtype == wanted->dtype && ensemble_adapt_shape(&shape, made->is_batched, wanted))
        return true;
    return error_set(err, ERROR_INVALID, "the tensor '%s' is %s %s, but %s '%s' is %s %s", name,
                     dtype_wire_name(made->dtype), shape_text(&made->shape).text, role, joint->port,
                     dtype_wire_name(wanted->dtype), shape_text(&wanted->shape).text);
}

static bool join_inputs(const struct joining *joining, const struct joined_step *step,
                        struct error *err)
{
    const struct ensemble_step *written = step->written;
    const struct ports *ports = &step->member->ports;
    AUTO_FREE bool *is_mapped = mem_new(ports->n_inputs + 1, sizeof *is_mapped);
    if (!is_mapped)
        return error_no_memory(err);
    for (size_t i = 0; i < written->n_inputs; i++)
        if (!join_port(step, true, i, is_mapped, err) ||
            !join_tensor(joining, written->inputs[i].tensor, "its input", &step->inputs[i], err))
            return false;

    for (const struct port *port = ports->inputs; port < ports->inputs + ports->n_inputs; port++)
        if (!is_mapped[port - ports->inputs] &&
            (step->member->model || !ports_input_terms(ports, port).is_optional))
            return error_set(err, ERROR_INVALID, "no input_map has the model's input '%s'",
                             port->name);
    int max_batch_size = joining->version->ports.max_batch_size;
    return !ports->max_batch_size || ports->max_batch_size >= max_batch_size ||
           error_set(err, ERROR_INVALID, "its max_batch_size is %d, but the ensemble's is %d",
                     ports->max_batch_size, max_batch_size);
}

static bool join_steps(struct joining *joining, struct error *err)
{
    struct ensemble *ensemble = joining->ensemble;
    const struct version *version = joining->version;
    const struct ports *ports = &version->ports;
    for (const struct port *port = ports->inputs; port < ports->inputs + ports->n_inputs; port++) {
        struct tensor_form form = inner_form_of(version, port, ports_input_terms(ports, port));
        if (!add_tensor(joining, (struct ensemble_tensor){port->name, .form = form}, err))
            return false;
    }
    for (size_t i = 0; i < ensemble->n_steps; i++)
        if (!join_outputs(joining, &ensemble->steps[i], err))
            return ensemble_blame(&version->settings, ensemble->steps[i].written, err);
    for (size_t i = 0; i < ensemble->n_steps; i++)
        if (!join_inputs(joining, &ensemble->steps[i], err))
            return ensemble_blame(&version->settings, ensemble->steps[i].written, err);

    for (size_t i = 0; i < ports->n_outputs; i++) {
        const struct port *port = &ports->outputs[i];
        struct joint *joint = &ensemble->outputs[i];
        joint->port = port->name;
        joint->form = inner_form_of(version, port, ports_output_terms(ports, port));
        if (!join_tensor(joining, port->name, "the ensemble's output", joint, err))
            return false;
    }
    return true;
}

/* The order of the steps. */

/* A tensor that the step reads and that is not made yet, or NULL. */
static const struct ensemble_tensor *
find_unmade(const struct ensemble *ensemble, const struct joined_step *step, const bool *is_made)
{
    for (size_t i = 0; i < step->written->n_inputs; i++) {
        const struct ensemble_tensor *tensor = &ensemble->tensors[step->inputs[i].tensor];
        if (tensor->maker && !is_made[step->inputs[i].tensor])
            return tensor;
    }
    return NULL;
}

/* Every step from `first` on waits for another of them, so following that leads into a circle. */
static bool refuse_circle(const struct joining *joining, size_t first, const bool *is_made,
                          struct error *err)
{
    const struct ensemble *ensemble = joining->ensemble;
    const struct joined_step *step = &ensemble->steps[first];
    for (size_t i = first; i < ensemble->n_steps; i++) {
        const struct ensemble_step *maker = find_unmade(ensemble, step, is_made)->maker;
        for (step = &ensemble->steps[first]; step->written != maker;)
            step++;
    }
    error_record(err, ERROR_INVALID,
                 "it reads the tensor '%s', which depends on its own outputs: the steps form a "
                 "cycle",
                 find_unmade(ensemble, step, is_made)->name);
    return ensemble_blame(&joining->version->settings, step->written, err);
}

static bool sort_steps(const struct joining *joining, struct error *err)
{
    struct ensemble *ensemble = joining->ensemble;
    AUTO_FREE bool *is_made = mem_new(ensemble->n_tensors + 1, sizeof *is_made);
    if (!is_made)
        return error_no_memory(err);
    for (size_t place = 0; place < ensemble->n_steps; place++) {
        size_t next = place;
        while (next < ensemble->n_steps && find_unmade(ensemble, &ensemble->steps[next], is_made))
            next++;
        if (next == ensemble->n_steps)
            return refuse_circle(joining, place, is_made, err);
        struct joined_step step = ensemble->steps[next];
        ensemble->steps[next] = ensemble->steps[place];
        ensemble->steps[place] = step;
        for (size_t i = 0; i < step.written->n_outputs; i++)
            is_made[step.outputs[i].tensor] = true;
    }
    return true;
}

void ensemble_mark_needed(const struct ensemble *ensemble, bool *tensors, bool *steps)
{
    for (size_t index = ensemble->n_steps; index-- > 0;) {
        const struct joined_step *step = &ensemble->steps[index];
        for (size_t i = 0; i < step->written->n_outputs; i++)
            steps[index] |= tensors[step->outputs[i].tensor];
        for (size_t i = 0; steps[index] && i < step->written->n_inputs; i++)
            tensors[step->inputs[i].tensor] = true;
    }
}

static bool find_always_needed(struct ensemble *ensemble, const struct version *version,
                               struct error *err)
{
    size_t n_marks = ensemble->n_tensors + ensemble->n_steps;
    AUTO_FREE bool *tensors = mem_new(n_marks, sizeof *tensors);
    /* The outputs of one step need the same steps. The first flag is for the ensemble's inputs. */
    AUTO_FREE bool *is_traced = mem_new(1 + ensemble->n_steps, sizeof *is_traced);
    if (!tensors || !is_traced)
        return error_no_memory(err);
    bool *steps = tensors + ensemble->n_tensors;
    for (size_t output = 0; output < version->ports.n_outputs; output++) {
        size_t tensor = ensemble->outputs[output].tensor;
        const struct ensemble_step *maker = ensemble->tensors[tensor].maker;
        size_t place = maker ? 1 + (size_t)(maker - version->settings.steps) : 0;
        if (is_traced[place])
            continue;
        is_traced[place] = true;
        memset(tensors, 0, n_marks * sizeof *tensors);
        tensors[tensor] = true;
        ensemble_mark_needed(ensemble, tensors, steps);
        for (size_t i = 0; i < ensemble->n_steps; i++)
            ensemble->steps[i].is_always_needed =
                steps[i] && (output == 0 || ensemble->steps[i].is_always_needed);
    }
    return true;
}

/* Nesting. */

bool ensemble_refuse_itself(const char *name, struct error *err)
{
    return error_set(err, ERROR_INVALID, "the ensemble '%s' would contain itself", name);
}

bool ensemble_refuse_depth(struct error *err)
{
    return error_set(err, ERROR_INVALID, "ensembles nest more than %d deep", MAX_ENSEMBLE_DEPTH);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_ENSEMBLE_DEPTH bounds it */
static bool check_nesting(const struct ensemble *ensemble, const char *name, int depth,
                          size_t *n_steps, struct error *err)
{
    *n_steps += ensemble->n_steps;
    if (depth > MAX_ENSEMBLE_DEPTH)
        return ensemble_refuse_depth(err);
    if (*n_steps > MAX_ENSEMBLE_STEPS)
        return error_set(err, ERROR_INVALID,
                         "it has more than %d steps, with those of the ensembles in it",
                         MAX_ENSEMBLE_STEPS);
    for (size_t i = 0; i < ensemble->n_steps; i++) {
        const struct joined_step *step = &ensemble->steps[i];
        if (strcmp(step->member->name, name) == 0)
            return ensemble_refuse_itself(name, err);
        if (step->inner && !check_nesting(step->inner, name, depth + 1, n_steps, err))
            return false;
    }
    return true;
}

/* Labels. */

static const struct labels *makers_labels(const struct ensemble *ensemble, size_t output)
{
    static const struct labels none;
    const struct labels *labels = ensemble->tensors[ensemble->outputs[output].tensor].labels;
    return labels ? labels : &none;
}

/* Any number of outputs may inherit one long list, so they share `room_bytes`. */
static bool copy_labels(struct labels *copy, const struct labels *labels, size_t *room_bytes,
                        struct region *memory, struct error *err)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < labels->count; i++)
        size_bytes += strlen(labels->names[i]) + 1;
    if (size_bytes > *room_bytes)
        return error_set(err, ERROR_TOO_LARGE,
                         "the labels that its outputs inherit together exceed %d MiB",
                         LABELS_MAX_BYTES >> 20);
    *room_bytes -= size_bytes;
    const char **names = region_new(memory, labels->count + 1, sizeof *names);
    for (size_t i = 0; names && i < labels->count; i++) {
        names[i] = region_strdup(memory, labels->names[i]);
        if (!names[i])
            return error_no_memory(err);
    }
    *copy = (struct labels){names, labels->count};
    return names || error_no_memory(err);
}

/* classify and detect chose their labels before any were inherited. */
static bool label_findings(const struct ensemble *ensemble, struct version *version,
                           struct error *err)
{
    struct model_settings *settings = &version->settings;
    if (!settings->vision || settings->vision->head_fault || settings->vision->head.labels.count)
        return true;
    struct vision *vision = region_copy(&settings->memory, settings->vision, 1, sizeof *vision);
    if (!vision)
        return error_no_memory(err);
    size_t output = vision->head.outputs[vision->head.boxes == BOXES_SSD ? SSD_CLASSES : 0];
    if (!ensemble->outputs[output].inherits_labels)
        return true;
    if (!head_take_labels(&vision->head, version->ports.outputs, settings->labels[output],
                          &settings->memory, err))
        return err->code != ERROR_NO_MEMORY; /* labels that do not fit are left out */
    settings->vision = vision;
    return true;
}

/* They are copied, as the version outlives its members. */
static bool inherit_labels(struct ensemble *ensemble, struct version *version, struct error *err)
{
    struct model_settings *settings = &version->settings;
    struct labels *all = region_new(&settings->memory, version->ports.n_outputs + 1, sizeof *all);
    if (!all)
        return error_no_memory(err);
    size_t room_bytes = LABELS_MAX_BYTES;
    for (size_t i = 0; i < version->ports.n_outputs; i++) {
        ensemble->outputs[i].inherits_labels = !settings->labels || !settings->labels[i].count;
        if (!ensemble->outputs[i].inherits_labels)
            all[i] = settings->labels[i];
        else if (!copy_labels(&all[i], makers_labels(ensemble, i), &room_bytes, &settings->memory,
                              err))
            return false;
    }
    settings->labels = all;
    return label_findings(ensemble, version, err);
}

static bool check_same_labels(struct ensemble *ensemble, const struct version *version,
                              struct error *err)
{
    for (size_t output = 0; output < version->ports.n_outputs; output++) {
        if (!version->ensemble->outputs[output].inherits_labels)
            continue;
        ensemble->outputs[output].inherits_labels = true;
        const struct labels *old = &version->settings.labels[output];
        const struct labels *new = makers_labels(ensemble, output);
        bool is_same = old->count == new->count;
        for (size_t i = 0; is_same && i < old->count; i++)
            is_same = strcmp(old->names[i], new->names[i]) == 0;
        if (!is_same)
            return error_set(err, ERROR_INVALID, "the labels of output '%s' have changed",
                             ensemble->outputs[output].port);
    }
    return true;
}

/* The whole. */

static bool allocate_parts(struct ensemble *ensemble, const struct version *version,
                           struct version *const *members)
{
    const struct model_settings *settings = &version->settings;
    struct region *memory = &ensemble->memory;
    size_t n_tensors = version->ports.n_inputs;
    ensemble->steps = region_new(memory, settings->n_steps, sizeof *ensemble->steps);
    for (size_t i = 0; ensemble->steps && i < settings->n_steps; i++) {
        const struct ensemble_step *written = &settings->steps[i];
        struct joint *joints =
            region_new(memory, written->n_inputs + written->n_outputs + 1, sizeof *joints);
        if (!joints)
            return false;
        ensemble->steps[ensemble->n_steps++] = (struct joined_step){
            written, version_retain(members[i]),
            members[i]->ensemble ? ensemble_retain(members[i]->ensemble) : NULL, joints,
            .outputs = joints + written->n_inputs};
        n_tensors += written->n_outputs;
    }
    ensemble->tensors = region_new(memory, n_tensors + 1, sizeof *ensemble->tensors);
    ensemble->outputs = region_new(memory, version->ports.n_outputs + 1, sizeof *ensemble->outputs);
    return ensemble->steps && ensemble->tensors && ensemble->outputs;
}

struct ensemble *ensemble_new(struct version *version, struct version *const *members,
                              struct error *err)
{
    OWNED(ensemble) *ensemble = mem_new(1, sizeof *ensemble);
    if (ensemble)
        ensemble->references = 1;
    if (!ensemble || !allocate_parts(ensemble, version, members)) {
        error_no_memory(err);
        return NULL;
    }
    SCOPED(joining) joining = {version, .ensemble = ensemble};
    bool is_good = check_nesting(ensemble, version->name, 1, &(size_t){0}, err) &&
                   join_steps(&joining, err) && sort_steps(&joining, err) &&
                   find_always_needed(ensemble, version, err) &&
                   (version->ensemble ? check_same_labels(ensemble, version, err)
                                      : inherit_labels(ensemble, version, err));
    return is_good ? MOVE(ensemble) : NULL;
}

struct ensemble *ensemble_retain(struct ensemble *ensemble)
{
    atomic_fetch_add(&ensemble->references, 1);
    return ensemble;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_ENSEMBLE_DEPTH bounds it */
void ensemble_free(struct ensemble *ensemble)
{
    if (!ensemble || atomic_fetch_sub(&ensemble->references, 1) > 1)
        return;
    for (size_t i = 0; i < ensemble->n_steps; i++) {
        ensemble_free(ensemble->steps[i].inner);
        version_free(ensemble->steps[i].member);
    }
    region_clear(&ensemble->memory);
    mem_free(ensemble);
}
