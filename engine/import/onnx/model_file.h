/* engine/import/onnx/model_file.h: the outermost layer of an ONNX file: its graph and opsets. */
#pragma once
#include "engine/import/onnx/wire.h"

/* Fields that onnx.proto leaves to be found in place. */
enum { MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_FUNCTION = 25 };
enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,
};
enum { FUNCTION_NODE = 7, FUNCTION_OPSET = 9, FUNCTION_DEFAULT = 11 };
enum { NODE_ATTRIBUTE = 5 };
enum { ATTRIBUTE_TENSOR = 5, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_GRAPHS = 11 };
enum { TENSOR_RAW_DATA = 9, SPARSE_TENSOR_VALUES = 1 };

enum onnx_domain { DOMAIN_STANDARD, DOMAIN_MICROSOFT, DOMAIN_INFERD, DOMAIN_OTHER };

struct onnx_file {
    struct span model, graph;     /* have passed wire_check */
    int64_t opsets[DOMAIN_OTHER]; /* 0 for a domain that is not imported */
    bool is_from_pytorch;
};

bool onnx_file_read(struct onnx_file *file, struct span bytes, struct error *err);
/* Notes the version that one of a model's or function's imports gives its domain. */
bool onnx_opset_read(int64_t opsets[DOMAIN_OTHER], struct span message, struct error *err);

enum onnx_domain onnx_domain_from_name(const char *name);

/* NULL unless there is a port, and it declares a tensor. */
static inline const Onnx__TensorType *onnx_port_type(const Onnx__Port *port)
{
    return port && port->type ? port->type->tensor : NULL;
}
