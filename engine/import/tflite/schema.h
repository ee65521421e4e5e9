/* engine/import/tflite/schema.h: the numbers that the TFLite format gives to fields and kinds.
 * The fields of an operator's options are named where it is lowered. */
#pragma once
#include <stdint.h>

#include "base/dtype.h"

enum { SCHEMA_VERSION = 3, BUILTIN_CUSTOM = 32 };
enum { TYPE_COMPLEX64 = 8, TYPE_INT4 = 17 };

enum {
    MODEL_VERSION,
    MODEL_OPERATOR_CODES,
    MODEL_SUBGRAPHS,
    MODEL_BUFFERS = 4,
    MODEL_SIGNATURES = 7
};
enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_SUBGRAPH = 4 };
enum { ALIAS_NAME, ALIAS_TENSOR };
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };
enum { CODE_OLD_BUILTIN, CODE_CUSTOM, CODE_VERSION, CODE_BUILTIN };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_QUANTIZATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SHAPE_SIGNATURE,
    TENSOR_EXTERNAL_BUFFER = 10,
};
enum {
    QUANTIZATION_SCALES = 2,
    QUANTIZATION_ZERO_POINTS,
    QUANTIZATION_DETAILS_TYPE,
    QUANTIZATION_AXIS = 6,
};
enum {
    OPERATOR_CODE_INDEX,
    OPERATOR_INPUTS,
    OPERATOR_OUTPUTS,
    OPERATOR_OPTIONS_TYPE,
    OPERATOR_OPTIONS,
    OPERATOR_CUSTOM_OPTIONS,
    OPERATOR_CUSTOM_OPTIONS_FORMAT,
    OPERATOR_INTERMEDIATES = 8,
    OPERATOR_CUSTOM_OPTIONS_OFFSET,
    OPERATOR_CUSTOM_OPTIONS_SIZE,
    OPERATOR_MORE_OPTIONS_TYPE,
    OPERATOR_MORE_OPTIONS,
};

/* The kinds of options table that have fields: name, number, and how many fields we know. */
#define OPTIONS_KINDS(X)                 \
    X(OPTIONS_NONE, 0, 0)                \
    X(OPTIONS_CONV, 1, 7)                \
    X(OPTIONS_DEPTHWISE, 2, 7)           \
    X(OPTIONS_POOL, 5, 6)                \
    X(OPTIONS_RNN, 7, 2)                 \
    X(OPTIONS_FULLY_CONNECTED, 8, 5)     \
    X(OPTIONS_SOFTMAX, 9, 1)             \
    X(OPTIONS_CONCATENATION, 10, 2)      \
    X(OPTIONS_ADD, 11, 2)                \
    X(OPTIONS_L2_NORM, 12, 1)            \
    X(OPTIONS_LRN, 13, 4)                \
    X(OPTIONS_LSTM, 14, 5)               \
    X(OPTIONS_RESIZE_BILINEAR, 15, 4)    \
    X(OPTIONS_RESHAPE, 17, 1)            \
    X(OPTIONS_SPACE_TO_DEPTH, 19, 1)     \
    X(OPTIONS_MUL, 21, 1)                \
    X(OPTIONS_GATHER, 23, 2)             \
    X(OPTIONS_REDUCER, 27, 1)            \
    X(OPTIONS_SUB, 28, 2)                \
    X(OPTIONS_DIV, 29, 1)                \
    X(OPTIONS_SQUEEZE, 30, 1)            \
    X(OPTIONS_SEQUENCE_RNN, 31, 3)       \
    X(OPTIONS_STRIDED_SLICE, 32, 6)      \
    X(OPTIONS_SPLIT, 35, 1)              \
    X(OPTIONS_CAST, 37, 2)               \
    X(OPTIONS_ARG_MAX, 40, 1)            \
    X(OPTIONS_TRANSPOSE_CONV, 49, 5)     \
    X(OPTIONS_SPARSE_TO_DENSE, 50, 1)    \
    X(OPTIONS_SHAPE, 55, 1)              \
    X(OPTIONS_ARG_MIN, 57, 1)            \
    X(OPTIONS_PACK, 59, 2)               \
    X(OPTIONS_ONE_HOT, 61, 1)            \
    X(OPTIONS_UNPACK, 64, 2)             \
    X(OPTIONS_BIDIRECTIONAL_LSTM, 69, 6) \
    X(OPTIONS_BIDIRECTIONAL_RNN, 70, 4)  \
    X(OPTIONS_SEQUENCE_LSTM, 71, 6)      \
    X(OPTIONS_RESIZE_NEAREST, 74, 2)     \
    X(OPTIONS_LEAKY_RELU, 75, 1)         \
    X(OPTIONS_MIRROR_PAD, 77, 1)         \
    X(OPTIONS_SPLIT_V, 79, 1)            \
    X(OPTIONS_UNIQUE, 80, 1)             \
    X(OPTIONS_REVERSE_SEQUENCE, 87, 2)   \
    X(OPTIONS_IF, 92, 2)                 \
    X(OPTIONS_WHILE, 93, 2)              \
    X(OPTIONS_DEPTH_TO_SPACE, 94, 1)     \
    X(OPTIONS_BATCH_MATMUL, 101, 3)      \
    X(OPTIONS_CUMSUM, 102, 2)            \
    X(OPTIONS_CONV_3D, 106, 8)           \
    X(OPTIONS_BUCKETIZE, 115, 1)         \
    X(OPTIONS_GELU, 116, 1)

#define OPTIONS_ENUMERATOR(name, number, n_fields) name = (number),
enum options_kind { OPTIONS_KINDS(OPTIONS_ENUMERATOR) };
#undef OPTIONS_ENUMERATOR

size_t schema_options_fields(enum options_kind kind);

/* These give NULL, or DTYPE_NONE, for a number that they have nothing for. */
const char *schema_builtin_name(int32_t code);
const char *schema_type_name(uint8_t type);
enum dtype schema_dtype(uint8_t type);
