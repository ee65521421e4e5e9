/* engine/import/onnx/scope.h: the walk over a list of nodes, and the names that it defines.
 *
 * The main graph, each subgraph and each call of a function has a scope. A function, or a branch
 * that is sure to run, adds its nodes to the graph around it. Other subgraphs fill a child. */
#pragma once
#include "engine/import/onnx/operators.h"

/* What all scopes of a file share. */
struct importer {
    struct onnx_file file;
    struct wire_memory memory;
    struct name_map functions;
    struct onnx_external external;
    struct unsupported unsupported;
    int depth;
    size_t spare_bytes;    /* for parts of the file that are read again and again */
    size_t n_child_values; /* in the child graphs that are finished */
    bool has_outer_fault;  /* a child read something faulty around it, so no retry can help */
};

/* What a name stands for. */
struct definition {
    struct value *value;        /* NULL if something unsupported stands in the way */
    struct value *widened;      /* a 16-bit float's twin in f32, once one has been needed */
    struct span initializer;    /* until its first use */
    struct file_node *producer; /* NULL for inputs and initializers */
    bool is_initializer, is_output;
    bool is_lacking; /* an optional output that its operator's lowering does not give */
    bool is_absent;  /* a function's input that the call leaves out */
};

/* The outer values that the children of one node read. They are each child's last inputs. */
struct capture {
    struct value *outer;
    size_t index;
    struct capture *next;
};

struct captures {
    struct name_map by_name;
    struct capture *first, *last;
    size_t count;
    bool hides_sizes; /* from the children, which then check them only if they run */
};

/* Set the fields down to `first_captured`, and zero the rest. */
struct onnx_scope {
    struct importer *importer;
    struct graph *graph;
    const int64_t *opsets;        /* by domain */
    const struct onnx_call *call; /* that attributes refer to, inside a function */
    struct onnx_scope *outer;     /* whose names are visible here */
    struct captures *captures;    /* if `graph` is a child of the outer scope's */
    size_t first_captured;        /* among the child's inputs */

    struct wire_memory memory;
    struct name_map definitions;
    struct file_node *first_node;
};

void onnx_scope_clear(struct onnx_scope *scope);
/* A scope that sees the names of `outer`, and adds to its graph. */
struct onnx_scope onnx_scope_within(struct onnx_scope *outer);

/* All of these fail in the scope's graph. */
void *scope_decode(struct onnx_scope *scope, const ProtobufCMessageDescriptor *descriptor,
                   struct span message);
/* Notes a failure that is only something unsupported, and says whether the import can go on. */
bool scope_absorb(struct onnx_scope *scope, const char *subject);
/* Takes from the importer's spare bytes. */
bool scope_spend(struct onnx_scope *scope, size_t size_bytes);

struct definition *scope_define(struct onnx_scope *scope, const char *name);
bool scope_define_initializers(struct onnx_scope *scope, struct span graph);
/* Takes a graph's next input off `rest`, and defines it. NULL after the last, or on failure. */
struct definition *scope_define_next_input(struct onnx_scope *scope, struct span *rest,
                                           const Onnx__Port **port);
/* Lowers the nodes in those fields of a graph or function, whose inputs have been defined. */
bool scope_lower_nodes(struct onnx_scope *scope, struct span message, uint32_t field_number);
/* Looks in the outer scopes too. NULL if there is none, or on failure. */
struct definition *scope_find(struct onnx_scope *scope, const char *name);
struct value *scope_use(struct onnx_scope *scope, struct definition *definition, const char *name);
/* What a subgraph or function gives under that name. NULL as for a definition, or on failure. */
struct value *scope_result(struct onnx_scope *scope, const char *name);

/* A new input of the scope's child graph, for an outer value. `name` may be NULL. */
struct value *scope_capture(struct onnx_scope *scope, struct value *outer, const char *name);
/* Gives the child the inputs that a sibling has captured. */
void scope_share_captures(struct onnx_scope *scope);

/* Names the unsupported operators in the subgraphs of a node that cannot be lowered. */
bool scope_note_operators_within(struct onnx_scope *scope, struct span node);
