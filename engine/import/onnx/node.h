/* engine/import/onnx/node.h: one node of the file, as the function that lowers it sees it.
 *
 * A lowering is written straight, as failure is sticky. It runs even when something unsupported
 * upstream has left it NULL for inputs and a failed graph, so that its attributes are judged too.
 * So it reads all its attributes before any early return: one that is left unread is refused. */
#pragma once
#include "engine/import/onnx/initializer.h"
#include "engine/import/sizes.h"
#include "engine/import/unsupported.h"

enum { MIN_INPUT_SLOTS = 9 };
enum { QUOTED_BYTES = 40 }; /* of a string in the file, that a message repeats */

struct onnx_attribute {
    const Onnx__Attribute *proto;
    struct span message;
    bool is_read;
};

struct onnx_node {
    struct graph *graph;
    struct onnx_scope *scope;
    struct span message;
    const char *op_type;
    int64_t opset; /* of the standard domain */
    int variant;   /* from the operator's row */
    size_t n_inputs, n_outputs;
    struct value **inputs;  /* NULL where absent, up to MIN_INPUT_SLOTS at least */
    struct value **outputs; /* output 0 is returned instead; one left NULL must go unused */

    size_t n_attributes;
    struct onnx_attribute *attributes;
    bool is_from_pytorch; /* which settles what the standard leaves open */
    struct onnx_external *external;
    struct unsupported *unsupported;
    bool is_refused; /* the graph's failure, if any, has been noted as unsupported */
};

bool onnx_decode_attributes(struct onnx_node *node, struct span message,
                            struct wire_memory *memory);
void onnx_refuse_unread_attributes(struct onnx_node *node);

/* Three ways to fail, which all return NULL: the file breaks the standard; we lack what these
 * attributes ask for; we lack what these inputs ask for. */
PRINTF_LIKE(2) struct value *onnx_invalid(struct onnx_node *node, const char *format, ...);
PRINTF_LIKE(2) struct value *onnx_refuse(struct onnx_node *node, const char *format, ...);
#define onnx_refuse_inputs(node, ...) \
    (graph_fail((node)->graph, ERROR_UNSUPPORTED, __VA_ARGS__), (struct value *)NULL)

bool onnx_has(const struct onnx_node *node, const char *name);
/* Fails if the attribute is absent. Returns `name`, to pass to a reader. */
const char *onnx_required(struct onnx_node *node, const char *name);
/* For an attribute that has no bearing on inference. */
void onnx_ignore(struct onnx_node *node, const char *name);
/* Refuses any value but this default. */
void onnx_expect(struct onnx_node *node, const char *name, int64_t only);

int64_t onnx_int(struct onnx_node *node, const char *name, int64_t otherwise);
bool onnx_flag(struct onnx_node *node, const char *name, bool otherwise);
float onnx_float(struct onnx_node *node, const char *name, float otherwise);
struct ints onnx_ints(struct onnx_node *node, const char *name);           /* empty if absent */
enum dtype onnx_dtype_attribute(struct onnx_node *node, const char *name); /* or DTYPE_NONE */
/* These two give nothing if the attribute is absent. No NUL ends the bytes. */
ProtobufCBinaryData onnx_string(struct onnx_node *node, const char *name);
const ProtobufCBinaryData *onnx_strings(struct onnx_node *node, const char *name, size_t *count);
/* Which of the CHOICES a string attribute is. The first is the default; any other is refused. */
int onnx_choice(struct onnx_node *node, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum attribute_kind {
    KIND_FLOAT = 1,
    KIND_INT,
    KIND_STRING,
    KIND_TENSOR,
    KIND_GRAPH,
    KIND_FLOATS,
    KIND_INTS,
    KIND_STRINGS,
};

/* A required subgraph, which has passed wire_check. Its `at` is NULL on failure. */
struct span onnx_subgraph(struct onnx_node *node, const char *name);
/* An attribute of any kind but string or graph, as a constant; NULL if absent. */
struct value *onnx_value(struct onnx_node *node, const char *name, enum attribute_kind kind);
/* What was an attribute in early opsets and is an input in later ones; NULL if it is neither. */
struct value *onnx_operand(struct onnx_node *node, const char *name, enum attribute_kind kind,
                           size_t input);

/* Gives an optional output, if the node has it. */
static inline void onnx_set_output(struct onnx_node *node, size_t index, struct value *value)
{
    if (index < node->n_outputs)
        node->outputs[index] = value;
}

/* A value's rank, or else 0 and a refusal. */
int onnx_rank(struct onnx_node *node, const struct value *value);
/* The axis counted from the front, or else 0 and a failure. */
int onnx_axis(struct onnx_node *node, const struct value *value, int64_t axis);
/* The list begin, begin + 1, ... end - 1, of at most MAX_RANK axes. */
struct value *onnx_axis_range(struct onnx_node *node, int begin, int end);

/* Whether the value is a constant of that type, with one element. */
static inline bool onnx_is_single_constant(const struct value *value, enum dtype dtype)
{
    return value && value->is_constant && value->type.dtype == dtype &&
           type_is_single(&value->type);
}
