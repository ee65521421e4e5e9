/* daemon/settings/triton_ports.c: a config.pbtxt's inputs and outputs, fitted to the model's. */
#include <string.h>
#include <sys/stat.h>

#include "base/name_map.h"
#include "daemon/settings/triton_parts.h"
#include "daemon/settings/triton_types.h"

/* The inputs or the outputs. */
struct side {
    const char *role;       /* "input" or "output" */
    struct port_map engine; /* empty in an ensemble */
    struct port *ports;
    struct port_terms *terms;
    size_t count;
    struct name_map listed; /* by the engine's name for each */
    size_t label_bytes;     /* so far: any number of outputs may name one large file */
};

static void side_clear(struct side *side)
{
    port_map_clear(&side->engine);
    name_map_clear(&side->listed);
}

/* Shapes. */

bool triton_read_shape(const struct proto_field *message, const char *name, int64_t batch,
                       struct shape *shape, struct error *err)
{
    *shape = (struct shape){.rank = batch != 0, .dims = {batch}};
    struct shape least = {.rank = batch != 0, .dims = {MAX(batch, 1)}};
    PROTO_FOR_EACH (size, message, name) {
        if (size->integer < 1 && size->integer != -1)
            return proto_refuse(size, err, ERROR_INVALID,
                                "expected a size from 1 up, or -1 for any, not %s", size->text);
        if (shape->rank == MAX_RANK)
            return proto_refuse(size, err, ERROR_UNSUPPORTED,
                                "a tensor has at most %d dimensions, the batch included", MAX_RANK);
        shape->dims[shape->rank++] = size->integer;
        least.dims[least.rank++] = MAX(size->integer, 1);
        if (!shape_is_valid(&least))
            return proto_refuse(size, err, ERROR_INVALID, "the shape is too large to be meant");
    }
    return true;
}

/* The elements before the next -1, or before the end. `axis` is left there. */
static int64_t count_fixed_run(const struct shape *shape, int *axis)
{
    int64_t count = 1;
    while (*axis < shape->rank && shape->dims[*axis] >= 0)
        count *= shape->dims[(*axis)++];
    return count;
}

static bool can_reshape(const struct shape *from, const struct shape *to)
{
    for (int i = 0, j = 0; count_fixed_run(from, &i) == count_fixed_run(to, &j); i++, j++)
        if (i == from->rank || j == to->rank)
            return i == from->rank && j == to->rank;
    return false;
}

/* Whether some tensor fits both. The engine may know a size that the file left open. */
static bool can_agree(const struct shape *engine, const struct shape *declared)
{
    bool agree = engine->rank == RANK_UNKNOWN || engine->rank == declared->rank;
    for (int axis = 0; agree && axis < engine->rank; axis++)
        agree = engine->dims[axis] < 0 || declared->dims[axis] < 0 ||
                engine->dims[axis] == declared->dims[axis];
    return agree;
}

static bool can_batch(const struct shape *engine, int max_batch_size)
{
    return engine->rank == RANK_UNKNOWN ||
           (engine->rank > 0 &&
            (engine->dims[0] < 0 || (engine->dims[0] == 1 && max_batch_size == 1)));
}

/* Triton has no tensor without dims, so it shows a bare batch as [batch, 1]. */
static void widen_bare_batch(struct port *port, struct port_terms *terms)
{
    if (port->shape.rank != 1)
        return;
    terms->is_reshaped = true;
    terms->inner_shape = port->shape;
    port->shape.dims[port->shape.rank++] = 1;
}

static bool check_batch(const struct translation *t, const struct side *side,
                        const struct port *engine)
{
    int max_batch_size = t->settings->ports.max_batch_size;
    if (!max_batch_size || can_batch(&engine->shape, max_batch_size))
        return true;
    return proto_refuse(proto_find(t->root, "max_batch_size"), t->err, ERROR_INVALID,
                        "the model's %s \"%.200s\" is %s, which does not begin with a batch that "
                        "varies; write max_batch_size: 0 and whole shapes as dims",
                        side->role, engine->name, shape_text(&engine->shape).text);
}

static bool refuse_shape(const struct translation *t, const struct proto_field *field,
                         const struct port *engine, const struct shape *declared)
{
    bool is_batched = ports_have_batch(&t->settings->ports);
    struct shape dims = {.rank = engine->shape.rank - is_batched};
    memcpy(dims.dims, engine->shape.dims + is_batched, (size_t)dims.rank * sizeof dims.dims[0]);
    const struct proto_field *reshape = proto_find(field, "reshape");
    return proto_refuse(reshape ? reshape : proto_find(field, "dims"), t->err, ERROR_INVALID,
                        "\"%.200s\" would be %s%s, but the model has %s; write %s %s%s",
                        engine->name, shape_text(declared).text,
                        is_batched ? " with its batch" : "", shape_text(&engine->shape).text,
                        reshape     ? "shape:"
                        : dims.rank ? "dims:"
                                    : "dims: [1] and reshape { shape:",
                        shape_text(&dims).text, reshape || dims.rank ? "" : " }");
}

/* `engine` is NULL in an ensemble. */
static bool read_shapes(const struct translation *t, const struct proto_field *field,
                        const struct port *engine, struct port *port, struct port_terms *terms)
{
    int64_t batch = ports_have_batch(&t->settings->ports) ? -1 : 0;
    const struct proto_field *reshape = proto_find(field, "reshape");
    if (!proto_find(field, "dims") && (reshape || !engine))
        return proto_refuse(field, t->err, ERROR_INVALID, "add dims to \"%.200s\"", port->name);
    if (!proto_find(field, "dims"))
        return true;
    if (!triton_read_shape(field, "dims", batch, &port->shape, t->err) ||
        !triton_read_shape(reshape, "shape", batch, &terms->inner_shape, t->err))
        return false;
    bool is_scalar = engine && engine->shape.rank == 0; /* which Triton lists with dims [1] */
    terms->is_reshaped = reshape || (is_scalar && can_reshape(&port->shape, &terms->inner_shape));
    if (reshape && !can_reshape(&port->shape, &terms->inner_shape))
        return proto_refuse(reshape, t->err, ERROR_INVALID,
                            "%s cannot become %s; both need as many -1s, and as many elements "
                            "before and after each",
                            shape_text(&port->shape).text, shape_text(&terms->inner_shape).text);
    const struct shape *inner = terms->is_reshaped ? &terms->inner_shape : &port->shape;
    return !engine || can_agree(&engine->shape, inner) || refuse_shape(t, field, engine, inner);
}

/* Tensors. */

static bool read_type(const struct translation *t, const struct proto_field *field,
                      const struct port *engine, struct port *port)
{
    const struct proto_field *type = proto_find(field, "data_type");
    if (!type || type->integer == 0)
        return engine || proto_refuse(field, t->err, ERROR_INVALID, "add a data_type to \"%.200s\"",
                                      port->name);
    port->dtype = triton_type_to_dtype((int)type->integer);
    if (engine && port->dtype != engine->dtype)
        return proto_refuse(type, t->err, ERROR_INVALID,
                            "%s contradicts the model; write %s for \"%.200s\"",
                            TRITON_TYPE_NAMES[type->integer],
                            TRITON_TYPE_NAMES[triton_type_of(engine->dtype)], port->name);
    return port->dtype != DTYPE_NONE ||
           proto_refuse(type, t->err, ERROR_UNSUPPORTED,
                        "%s is not supported: the tensors of an ensemble hold numbers",
                        TRITON_TYPE_NAMES[type->integer]);
}

bool triton_refuse_name(const struct proto_field *field, const char *name,
                        const struct port_map *ports, const char *role, struct error *err)
{
    port_map_explain(ports, name, role, err);
    error_prefix(err, "\"%.200s\"", name);
    return proto_blame(field, err);
}

static bool read_labels(const struct translation *t, struct side *side,
                        const struct proto_field *field, struct port_terms *terms)
{
    if (!field || !field->text[0])
        return true;
    struct model_settings *settings = t->settings;
    if (!settings->labels) {
        size_t count = t->model ? side->engine.count : proto_count(t->root, "output");
        settings->labels = translation_allocate(t, count, sizeof *settings->labels);
    }
    terms->label_filename = translation_copy(t, field->text);
    const char *path = triton_side_path(t->config, field, &settings->memory, t->err);
    if (!settings->labels || !terms->label_filename || !path)
        return false;
    struct stat file;
    side->label_bytes += stat(path, &file) == 0 ? (size_t)file.st_size : 0;
    if (side->label_bytes > LABELS_MAX_BYTES)
        return proto_refuse(field, t->err, ERROR_TOO_LARGE,
                            "the outputs' label files together exceed %d MiB",
                            LABELS_MAX_BYTES >> 20);
    struct labels *labels = (struct labels *)&settings->labels[terms->index];
    return labels_read(labels, path, &settings->memory, t->err) || triton_blame_file(field, t->err);
}

static bool read_port(const struct translation *t, struct side *side,
                      const struct proto_field *field)
{
    const struct proto_field *name = proto_find(field, "name");
    if (!name || !name->text[0])
        return proto_refuse(field, t->err, ERROR_INVALID, "add a name");
    bool is_optional = proto_integer(field, "optional");
    const struct port *engine = port_map_get(&side->engine, name->text);
    /* It would override a weight, which is compiled in. A request that sends it is refused. */
    if (t->model && !engine && is_optional)
        return true;
    if (t->model && !engine)
        return triton_refuse_name(name, name->text, &side->engine, side->role, t->err);

    struct port *port = &side->ports[side->count];
    struct port_terms *terms = &side->terms[side->count];
    const char *key = engine ? engine->name : name->text;
    if (name_map_get(&side->listed, key))
        return proto_refuse(name, t->err, ERROR_INVALID, "\"%.200s\" is listed twice; keep one",
                            name->text);
    if (engine)
        *port = (struct port){.dtype = engine->dtype, .shape = engine->shape};
    port->name = translation_copy(t, name->text);
    if (engine && engine->alias) /* a TFLite tensor keeps both its names */
        port->alias = strcmp(name->text, engine->name) == 0 ? engine->alias : engine->name;
    if (!port->name || !name_map_put(&side->listed, key, port))
        return error_no_memory(t->err);
    *terms = (struct port_terms){
        .index = engine ? (size_t)(engine - side->engine.ports) : side->count,
        .is_optional = is_optional && !engine,
        .format = (enum image_format)proto_integer(field, "format"),
    };
    side->count++;
    return read_type(t, field, engine, port) && (!engine || check_batch(t, side, engine)) &&
           read_shapes(t, field, engine, port, terms) &&
           read_labels(t, side, proto_find(field, "label_filename"), terms);
}

static bool take_from_engine(const struct translation *t, struct side *side)
{
    const struct ports *ports = &t->settings->ports;
    const struct model_info *info = model_info(t->model);
    for (; side->count < side->engine.count; side->count++) {
        struct port *port = &side->ports[side->count];
        *port = side->engine.ports[side->count];
        side->terms[side->count].index = side->count;
        if (!check_batch(t, side, port))
            return false;
        if (ports_have_batch(ports))
            widen_bare_batch(port, &side->terms[side->count]);
        else if (info->rebatched && info->has_plain_rows)
            port->shape.dims[0] = 1; /* clients know the file's size, and not our -1 */
    }
    return true;
}

static bool read_side(const struct translation *t, struct side *side)
{
    size_t n_listed = proto_count(t->root, side->role), room = MAX(n_listed, side->engine.count);
    side->ports = translation_allocate(t, room, sizeof *side->ports);
    side->terms = translation_allocate(t, room, sizeof *side->terms);
    if (!side->ports || !side->terms)
        return false;
    if (n_listed == 0 && !t->model)
        return proto_refuse(proto_find(t->root, "ensemble_scheduling"), t->err, ERROR_INVALID,
                            "the ensemble has no %s; list one", side->role);
    if (n_listed == 0)
        return take_from_engine(t, side);
    PROTO_FOR_EACH (field, t->root, side->role)
        if (!read_port(t, side, field))
            return false;
    return true;
}

static bool check_all_listed(const struct translation *t, const struct side *side)
{
    for (size_t i = 0; side->count < side->engine.count && i < side->engine.count; i++) {
        const struct port *port = &side->engine.ports[i];
        if (!name_map_get(&side->listed, port->name))
            return proto_refuse(proto_find(t->root, side->role), t->err, ERROR_INVALID,
                                "the model also takes \"%.200s\" (%s %s); list it", port->name,
                                TRITON_TYPE_NAMES[triton_type_of(port->dtype)],
                                shape_text(&port->shape).text);
    }
    return true;
}

/* Whether the first tensor of that side, if any is listed, leaves the batch out of its shape. */
static bool omits_batch(const struct translation *t, const struct side *side)
{
    const struct proto_field *field = proto_find(t->root, side->role);
    const struct proto_field *reshape = proto_find(field, "reshape");
    const struct port *engine = port_map_get(&side->engine, proto_string(field, "name"));
    size_t rank = reshape ? proto_count(reshape, "shape") : proto_count(field, "dims");
    return !field || (engine && rank + 1 == (size_t)engine->shape.rank);
}

/* Triton looks for a batch when it has a side to complete, and goes by the model's file. */
static bool is_batch_implied(const struct translation *t, const struct ports *engine,
                             const struct side *inputs, const struct side *outputs)
{
    return t->model && !model_info(t->model)->rebatched && ports_first_size(engine) == -1 &&
           !(proto_find(t->root, "input") && proto_find(t->root, "output")) &&
           omits_batch(t, inputs) && omits_batch(t, outputs);
}

bool triton_translate_ports(const struct translation *t)
{
    struct ports *ports = &t->settings->ports;
    struct ports engine = t->model ? ports_of_model(model_info(t->model)) : (struct ports){0};
    ports->max_batch_size = (int)proto_integer(t->root, "max_batch_size");
    SCOPED(side) inputs = {.role = "input"}, outputs = {.role = "output"};
    if (!port_map_init(&inputs.engine, engine.inputs, engine.n_inputs, t->err) ||
        !port_map_init(&outputs.engine, engine.outputs, engine.n_outputs, t->err))
        return false;
    ports->has_implied_batch =
        !ports->max_batch_size && is_batch_implied(t, &engine, &inputs, &outputs);
    if (!read_side(t, &inputs) || !check_all_listed(t, &inputs) || !read_side(t, &outputs))
        return false;
    ports->inputs = inputs.ports;
    ports->input_terms = inputs.terms;
    ports->n_inputs = inputs.count;
    ports->outputs = outputs.ports;
    ports->output_terms = outputs.terms;
    ports->n_outputs = outputs.count;
    return true;
}
