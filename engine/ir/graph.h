/* engine/ir/graph.h: a model as nodes and values, and the calls that build and edit one.
 *
 * Failure is sticky. After a call has failed, `graph->error` says why, and the building calls
 * return NULL and accept NULL, so that a lowering is written straight and checked once. */
#pragma once
#include "base/region.h"
#include "engine/ir/op.h"

enum { MAX_OUTPUTS = 4 }; /* of an operator that has `run` */

struct value {
    size_t id;        /* below the graph's n_values */
    const char *name; /* NULL for what an importer or pass made up */
    struct type type;
    struct node *producer; /* NULL for inputs and constants */
    size_t n_uses;         /* by nodes and as an output */
    bool is_constant;      /* then it owns type.data, until that is released */
    struct value *replacement;
    struct value *older; /* the graph's constants form a list, until nothing uses them */
};

struct node {
    const struct op *op;
    const char *name; /* that of the node in the file that this one came from */
    void *attrs;
    size_t n_inputs, n_outputs; /* n_inputs is op->max_inputs, unless that is ANY_NUMBER */
    struct value **inputs, **outputs;
    struct node *previous, *next;
};

struct graph_port {
    const char *name;
    struct value *value;
    const char *rows_name; /* of an input: the file's name for the size of axis 0, if any */
    const char *alias;     /* another name that requests may use, if any */
};

struct graph {
    const char *format;
    struct node *first, *last; /* producers come before their consumers */
    struct graph_port *inputs, *outputs;
    size_t n_inputs, n_outputs, n_values;
    int n_symbols;
    struct value *newest;
    struct graph *newest_child, *older_sibling;
    size_t *spare_constant_bytes; /* while it is imported; shared with its children */

    struct node *cursor;   /* new nodes go before this one, or last if it is NULL */
    const char *node_name; /* and get this name */
    struct error error;
    struct region region;
};

struct graph *graph_new(const char *format, struct error *err);
void graph_free(struct graph *graph);
DEFINE_OWNED(graph);

/* An empty graph that lasts as long as its parent, for a branch or a loop's body. It sees none of
 * the parent's values, and has an error of its own. */
struct graph *graph_new_child(struct graph *parent);
/* Moves a child's contents into a new graph, for the caller to own. */
struct graph *graph_adopt(struct graph *child, struct error *err);

/* From now on, new constants of the graph and its children count against this, unless it is NULL.
 */
void graph_limit_constants(struct graph *graph, size_t *spare_bytes);

static inline bool graph_failed(const struct graph *graph)
{
    return graph->error.code != ERROR_NONE;
}

/* Records a fault, unless there is one already. */
PRINTF_LIKE(3) void graph_fail(struct graph *graph, enum error_code code, const char *format, ...);
/* Zeroed memory and strings that last as long as the graph. */
void *graph_alloc(struct graph *graph, size_t count, size_t size);
const char *graph_strdup(struct graph *graph, const char *text);

/* Each size of -1 becomes a symbol of its own: files give one name to sizes that differ, so their
 * names prove nothing. The rank may be RANK_UNKNOWN, and `rows_name` NULL. */
struct value *graph_add_input(struct graph *graph, const char *name, enum dtype dtype,
                              const struct shape *shape, const char *rows_name);
void graph_add_output(struct graph *graph, const char *name, struct value *value);

/* Copies the elements, which need no alignment. If they are NULL, the caller fills value_data. */
struct value *graph_constant(struct graph *graph, enum dtype dtype, const struct shape *shape,
                             const void *elements);
struct value *graph_scalar_f32(struct graph *graph, float number);
struct value *graph_vector_i64(struct graph *graph, const int64_t *numbers, size_t count);

/* Adds a node and infers its outputs. The attributes are copied; NULL stands for all zeros. */
struct node *graph_add_node(struct graph *graph, const struct op *op, const void *attrs,
                            struct value *const *inputs, size_t n_inputs, size_t n_outputs);
/* The same for one output, which it returns. */
struct value *graph_emit_array(struct graph *graph, const struct op *op, const void *attrs,
                               struct value *const *inputs, size_t n_inputs);
#define graph_emit(graph, op, attrs, ...)                               \
    graph_emit_array(graph, op, attrs, (struct value *[]){__VA_ARGS__}, \
                     sizeof((struct value *[]){__VA_ARGS__}) / sizeof(struct value *))

/* Infers a node's outputs again, after its inputs have changed. */
bool graph_infer_node(struct graph *graph, struct node *node);
/* Puts "node NAME (Operator): " before the message. */
void node_prefix_error(const struct node *node, struct error *err);

/* Hands all uses of `old` to `with`, and drops what only `old` needed. Consumers still point at
 * `old` until they are refreshed, which a sweep does as it reaches them. */
void graph_replace(struct graph *graph, struct value *old, struct value *with);

/* Visits each node in order with its inputs and types fresh and the cursor before it, and then
 * drops what no output needs. `visit` may add nodes and replace the node's outputs. */
bool graph_sweep(struct graph *graph, void (*visit)(struct graph *, struct node *, void *context),
                 void *context);

/* Frees a constant's elements, once nothing will read them again. */
void value_release_data(struct value *value);

static inline void *value_data(const struct value *value)
{
    return (void *)value->type.data;
}

static inline struct tensor value_tensor(const struct value *value)
{
    return (struct tensor){value->type.dtype, type_shape(&value->type), value_data(value)};
}

/* The node that makes the value, if it is such an operator. `value` may be NULL. */
static inline struct node *value_made_by(const struct value *value, const struct op *op)
{
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}
