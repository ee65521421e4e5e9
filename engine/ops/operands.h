/* engine/ops/operands.h: reading axes, lists and known elements, the same way in every phase. */
#pragma once
#include "engine/ops/ops.h"

#define AXIS_BIT(axis) (1U << (axis))
#define ALL_AXES (AXIS_BIT(MAX_RANK) - 1)

/* A step's or node's inputs as `infer` sees them, so that one function can interpret them for all
 * three. It points into itself. */
enum { MAX_OPERANDS = 5 };
struct operands {
    const struct type *in[MAX_OPERANDS];
    struct type storage[MAX_OPERANDS];
};
const struct type *const *operands_of_step(struct operands *operands, const struct step *step);
const struct type *const *operands_of_node(struct operands *operands, const struct node *node);

/* For an axis that has been checked. */
static inline int axis_from_start(int64_t axis, int rank)
{
    return (int)(axis < 0 ? axis + rank : axis);
}

bool axis_resolve(int64_t axis, int rank, int *resolved, struct error *err);

/* Checks that a list, if present, holds i32 or i64 and has rank 0 or 1. */
bool list_check(const struct type *list, const char *name, struct error *err);
/* -1 if that is not known. */
int64_t list_length(const struct type *list);
/* Whether the length and every element are constants. */
bool list_is_known(const struct type *list);

/* Of an i32 or i64 tensor. */
static inline int64_t list_at(const struct tensor *list, size_t index)
{
    return list->dtype == DTYPE_I64 ? ((const int64_t *)list->data)[index]
                                    : ((const int32_t *)list->data)[index];
}

/* The set of a list's axes. Those not known yet are left out. */
bool axes_resolve(const struct type *list, int rank, bool may_repeat, unsigned *axes,
                  struct error *err);

/* Makes every size of that rank unknown. Refuses a rank above MAX_RANK. */
bool type_set_rank(struct type *type, int64_t rank, struct error *err);

/* How many elements the type can carry as dims: all of its elements, or none. */
size_t elements_capacity(const struct type *type);
/* Records an element, or leaves it unknown if the type cannot hold it. */
void elements_set(struct type *type, size_t index, struct dim element);

/* The `enum_name` of an attribute that is an element type. */
const char *dtype_attr_name(int dtype);
/* Records ERROR_UNSUPPORTED for an element type, and returns false. */
bool refuse_dtype(enum dtype dtype, struct error *err);
/* The same, with ERROR_INVALID, for an index outside an axis of that size. */
bool refuse_index(int64_t index, int64_t size, struct error *err);
/* Checks that a table has an entry for each value of a byte. */
bool check_byte_table(const struct type *table, struct error *err);
bool check_same_dtype(const struct type *a, const struct type *b, struct error *err);
/* An input that is absent passes. */
bool check_shape(const struct type *given, const char *name, const struct type *wanted,
                 struct error *err);
/* A `check` for operators whose input 0 is f32. */
bool check_f32_input(const struct inference *q, struct error *err);
/* A `check` for operators whose inputs all are. */
bool check_f32_inputs(const struct inference *q, struct error *err);
/* A `check` for operators whose input 1 holds indices, as i32 or i64. */
bool check_indices_input(const struct inference *q, struct error *err);
/* An `infer` that gives the output the shape of input 0. */
bool infer_same_shape(const struct inference *q, struct error *err);
/* An `infer` that gives the output the shape that all inputs broadcast to. */
bool infer_broadcast(const struct inference *q, struct error *err);
/* An `infer` that checks that input 0 has rank 4, if any, and gives the output its shape. */
bool infer_image(const struct inference *q, struct error *err);
/* A `mixed_axes` for operators that work along the last axis. */
unsigned mixes_last_axis(const struct node *node);
