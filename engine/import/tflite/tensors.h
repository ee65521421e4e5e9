/* engine/import/tflite/tensors.h: a subgraph's tensors, each read when it is first mentioned. */
#pragma once
#include "engine/import/tflite/flatbuffer.h"
#include "engine/import/unsupported.h"

/* Quantisation as the file declares it. It is checked only if arithmetic needs it. */
struct affine {
    struct flat_vector scales, zero_points;
    int64_t axis;
    struct value *scale, *zero_point; /* the same as constants, once checked */
};

struct tflite_tensor {
    const char *name;
    enum dtype dtype; /* DTYPE_NONE if it is of an unsupported kind, which has been noted */
    struct affine affine;
    struct flat_table table;
    struct value *value;             /* its elements as stored, so integers if it is quantised */
    struct tflite_tensor *imaginary; /* of a complex tensor, whose `value` is the real part */
    bool is_variable, is_updated;    /* a variable is zero until an operator updates it */
};

struct tensor_list {
    struct graph *graph;
    struct unsupported *unsupported;
    struct flat_vector tables, buffers;
    struct tflite_tensor **tensors;
    struct value **constants; /* the latest made from each buffer; NULL in a child graph */
};

void tensor_list_init(struct tensor_list *list, struct graph *graph,
                      struct unsupported *unsupported, struct flat_vector tables,
                      struct flat_vector buffers);

/* Turns a copy of a list into that of another subgraph, which is being lowered into `graph`. */
void tensor_list_enter(struct tensor_list *list, struct graph *graph, struct flat_vector tables);

/* For its declaration alone. NULL on failure. */
struct tflite_tensor *tensor_list_find(struct tensor_list *list, int32_t index);
/* A tensor that is about to be read: it has a value, unless it is unsupported. NULL on failure. */
struct tflite_tensor *tensor_list_source(struct tensor_list *list, int32_t index);
/* One that is about to be written, and so has none. */
struct tflite_tensor *tensor_list_target(struct tensor_list *list, int32_t index);

/* Notes a tensor that cannot be an input or output of the model. */
void tensor_list_check_port(struct tensor_list *list, const struct tflite_tensor *tensor);

/* Gives the tensor a value by making it an input of the graph, with the shape that it declares. */
void tensor_make_input(struct graph *graph, struct tflite_tensor *tensor);

/* Scales on other types mean nothing, or in the case of a bias, nothing that we trust. */
static inline bool tensor_is_quantized(const struct tflite_tensor *tensor)
{
    bool narrow = dtype_is_integer(tensor->dtype) && dtype_size(tensor->dtype) <= 2;
    return narrow && tensor->affine.scales.count;
}
