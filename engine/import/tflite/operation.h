/* engine/import/tflite/operation.h: one operator of the file, and what its lowering works with.
 *
 * As in graph.h, failure is sticky, and whatever takes or gives a value takes or gives NULL. */
#pragma once
#include "engine/import/sizes.h"
#include "engine/import/tflite/flexbuffer.h"
#include "engine/import/tflite/schema.h"
#include "engine/import/tflite/tensors.h"

struct importer;

struct operation {
    struct importer *importer;
    const struct lowering *row;
    struct graph *graph;
    struct flat_table table, options;
    size_t n_inputs, n_outputs;
    struct tflite_tensor **inputs; /* those past the row's minimum may be NULL, unless ANY_NUMBER */
    struct tflite_tensor **outputs;
};

/* What an operator does with complex tensors. One that moves them is lowered once for each part. */
enum complex_use { COMPLEX_REFUSED, COMPLEX_MOVED, COMPLEX_AWARE };

struct lowering {
    const char *name;
    void (*lower)(struct operation *op);
    size_t min_inputs, max_inputs;
    enum options_kind options;
    int variant; /* tells apart the operators that share a function */
    bool many_outputs;
    enum complex_use complexes;
};

/* Each table ends with an empty row. */
extern const struct lowering control_lowerings[], recurrent_lowerings[], spectrum_lowerings[];
extern const struct lowering detection_lowerings[], indexing_lowerings[];
extern const struct lowering layer_lowerings[], math_lowerings[], shape_lowerings[],
    slice_lowerings[], spatial_lowerings[];

/* Fails the graph, naming the node. */
PRINTF_LIKE(3)
void operation_refuse(struct operation *op, enum error_code code, const char *format, ...);
/* Pays for work that grows with a tensor, since any number of operators may share that. */
bool operation_charge(struct operation *op, size_t size_bytes);

/* An input, and its elements as they are stored; NULL if it is absent. */
struct tflite_tensor *operation_tensor(const struct operation *op, size_t index);
struct value *operation_input(const struct operation *op, size_t index);
/* An input of axes or sizes as a vector, whatever its rank. */
struct value *operation_list(struct operation *op, size_t index);
/* The same for a list in the options. */
struct value *operation_options_list(struct operation *op, struct flat_vector list);
/* An input's rank; or RANK_UNKNOWN, after refusing. */
int operation_rank(struct operation *op, size_t index);
/* Refuses any other rank. False if anything has failed. */
bool operation_has_rank(struct operation *op, size_t index, int wanted);
/* How many elements an i32 or i64 input has; or -1, after refusing. */
int64_t operation_list_length(struct operation *op, size_t index);
/* For a padding as the file numbers them. */
enum padding operation_padding(struct operation *op, int64_t number);
/* An entry of a custom operator's options. */
struct flex_value operation_custom_option(struct operation *op, const char *key);

/* One of `count` tensors that only carry the scales of inner results; or NULL, after refusing. */
struct tflite_tensor *operation_intermediate(struct operation *op, size_t index, size_t count);

/* Another subgraph of the file; or an empty table, after refusing. */
struct flat_table operation_subgraph(struct operation *op, int32_t index);
/* Lowers a subgraph into `graph`, the operator's own or a child of it, and returns the results. On
 * failure it returns NULL, and `graph` has the error. */
struct value **operation_call(struct operation *op, struct graph *graph, int32_t index,
                              struct value *const *arguments, size_t n_arguments, size_t n_results);

/* Refuses any other number. */
bool operation_has_outputs(struct operation *op, size_t count);
/* Stores an output's elements. */
void operation_output(struct operation *op, size_t index, struct value *value);
/* The same for elements that come from `source`, whose quantisation is inherited if it is per
 * tensor and the output declares none. */
void operation_output_moved(struct operation *op, size_t index, struct value *value,
                            const struct tflite_tensor *source);
