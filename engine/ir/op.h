/* engine/ir/op.h: how an operator describes itself. Passes and plans know operators only by this.
 */
#pragma once
#include "engine/ir/step.h"
#include "engine/ir/type.h"

struct graph;
struct kernels;
struct node;
struct value;

/* An operator's attributes are a plain struct. A table of its fields gives it a text form. */
struct ints {
    size_t count;
    const int64_t *at; /* the graph keeps a copy */
};

enum attr_kind { ATTR_KIND_BOOL, ATTR_KIND_ENUM, ATTR_KIND_I64, ATTR_KIND_F32, ATTR_KIND_INTS };

struct attr {
    const char *name;
    enum attr_kind kind;
    size_t offset, size_bytes;       /* an ATTR_KIND_I64 field may be an array */
    const char *(*enum_name)(int n); /* NULL past the last */
};

#define ATTR_NAMED(label, kind, type, field, enum_name)                           \
    {                                                                             \
        label, kind, offsetof(type, field), sizeof(((type *)0)->field), enum_name \
    }
#define ATTR_BOOL(type, field) ATTR_NAMED(#field, ATTR_KIND_BOOL, type, field, NULL)
#define ATTR_I64(type, field) ATTR_NAMED(#field, ATTR_KIND_I64, type, field, NULL)
#define ATTR_F32(type, field) ATTR_NAMED(#field, ATTR_KIND_F32, type, field, NULL)
#define ATTR_INTS(type, field) ATTR_NAMED(#field, ATTR_KIND_INTS, type, field, NULL)
#define ATTR_ENUM(type, field, names) ATTR_NAMED(#field, ATTR_KIND_ENUM, type, field, names)
#define ATTRS(type, ...)                                        \
    .attrs_bytes = sizeof(type), .attrs = (const struct attr[]) \
    {                                                           \
        __VA_ARGS__,                                            \
        {                                                       \
            0                                                   \
        }                                                       \
    }

/* Defines the `enum_name` function of an attribute from the names in order. */
#define DEFINE_ENUM_NAMES(function, ...)                      \
    static const char *function(int n)                        \
    {                                                         \
        static const char *const names[] = {__VA_ARGS__};     \
        return (size_t)n < COUNT_OF(names) ? names[n] : NULL; \
    }

struct inference {
    const void *attrs;
    size_t n_in, n_out;
    const struct type *const *in; /* NULL for an absent optional input */
    struct type *out;
};

enum op_trait {
    /* Data inputs broadcast together, and an output element depends only on those at its place. */
    OP_ELEMENTWISE = 1 << 0,
    /* `infer` copes with inputs of unknown rank. Otherwise such an input gives such outputs. */
    OP_ANY_RANK = 1 << 1,
    /* Only the input's shape matters, so `run` may be given no data. */
    OP_READS_NO_ELEMENTS = 1 << 2,
    /* Every output element is one of the data inputs', chosen by place. So it takes any element
     * type, and commutes with a per-tensor dequantisation. */
    OP_MOVES_ELEMENTS = 1 << 3,
    /* `run` honours out_row_stride, a row being the last axis. */
    OP_STRIDED_OUTPUT = 1 << 4,
    /* Axis 0 of the inputs counts different things; that of input 1 counts the sequences. */
    OP_RAGGED = 1 << 5,
    /* For the same shapes, some values take far longer than others. */
    OP_COST_VARIES = 1 << 6,
};

/* Where a value holds the rows of merged requests: at an axis, or one of these. */
enum {
    ROWS_ABSENT = -1,  /* it is the same however many rows there are */
    ROWS_COUNTED = -2, /* it depends on their number only; just a deciding input is ever so */
    ROWS_MIXED = -3,   /* rows affect each other, or we cannot prove that they don't */
};

struct prepared {
    void *data; /* one block from mem_aligned, or NULL */
    size_t size_bytes;
    unsigned packed_inputs; /* `run` gets no data for these */
    size_t max_bytes;       /* set by the caller; larger weights are packed in each run instead */
};

#define INPUT_BIT(index) (1U << (index))
#define ANY_NUMBER SIZE_MAX

struct op {
    const char *name;
    size_t min_inputs, max_inputs; /* those past the minimum may be NULL, unless ANY_NUMBER */
    size_t max_outputs;            /* 0 means 1 */
    unsigned traits;
    /* Inputs whose elements decide the output's shape. At bind, `infer` always has their data. */
    unsigned deciding_inputs;
    /* Inputs that are not laid out like the output: axes, scales, filters. The rest are data. */
    unsigned parameter_inputs;
    /* Inputs that the output may overwrite, given the same shape and element size. */
    unsigned in_place_inputs;
    size_t attrs_bytes;
    const struct attr *attrs;

    /* Checks attributes and element types. Outputs arrive with input 0's element type. Optional. */
    bool (*check)(const struct inference *q, struct error *err);
    /* Sets the outputs' ranks and sizes, and makes every check that what is known allows. It runs
     * at load and again at bind, so `run` may trust it. Outputs arrive with unknown rank. */
    bool (*infer)(const struct inference *q, struct error *err);
    /* Never allocates. It is not called when all outputs are empty. Only If and Loop have none. */
    bool (*run)(const struct step *step, struct error *err);

    /* The rest is optional. These four see a step without data, constants' excepted. */
    bool (*is_view)(const struct step *step); /* is the output just input 0's bytes? */
    bool (*is_window)(const struct step *step, size_t *offset_bytes); /* or a stretch of them? */
    size_t (*workspace_bytes)(const struct step *step);               /* SIZE_MAX for "too much" */
    double (*operations)(const struct step *step);

    /* Packs constant weights, once per model. */
    bool (*prepare)(const struct node *node, const struct kernels *kernels, struct prepared *out,
                    struct error *err);

    /* For an operator whose output axes match those of its data inputs one to one: the set of axes
     * along which it mixes, moves or drops elements. All of them, if it cannot tell. */
    unsigned (*mixed_axes)(const struct node *node);
    /* For any other: the axis of the outputs that holds the rows, given each input's. Joining
     * requests along the inputs' axes must give their outputs joined along that one. */
    int (*row_axis)(const struct node *node, const int *input_axes);

    /* Adapts the node to another layout, in which its axis i lies at perm[i], in the data inputs
     * and the output alike. Updates these copies of its attributes and parameter inputs, or
     * returns false. An elementwise operator without axes needs none. */
    bool (*permute)(struct graph *graph, const struct node *node, const int64_t *perm, void *attrs,
                    struct value **inputs);
};

static inline bool op_input_in(unsigned set, size_t index)
{
    return index < 32 && set >> index & 1;
}

/* Runs `check` and `infer`, and checks what they give. */
bool op_infer(const struct op *op, const struct inference *q, struct error *err);
