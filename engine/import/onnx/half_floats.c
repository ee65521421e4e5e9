#include "engine/import/onnx/half_floats.h"

#include <string.h>

#include "base/half.h"

static bool is_half(enum dtype dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

static struct value *unrounded(const struct value *x)
{
    const struct node *cast = value_made_by(x, &op_cast);
    return cast && ((const struct cast_attrs *)cast->attrs)->is_optional ? cast->inputs[0] : NULL;
}

/* At once, as lowerings look for constants. */
static struct value *widen_constant(struct graph *graph, const struct value *x)
{
    struct shape shape = type_shape(&x->type);
    struct value *wide = graph_constant(graph, DTYPE_F32, &shape, NULL);
    if (!wide)
        return NULL;
    const uint16_t *from = value_data(x);
    float *to = value_data(wide);
    for (size_t i = 0, count = shape_count(&shape); i < count; i++)
        to[i] = x->type.dtype == DTYPE_F16 ? half_to_float(from[i]) : bfloat_to_float(from[i]);
    wide->name = x->name;
    return wide;
}

struct value *half_floats_widen(struct graph *graph, struct value *x)
{
    if (!x || !is_half(x->type.dtype))
        return x;
    if (x->is_constant)
        return widen_constant(graph, x);
    return unrounded(x) ? unrounded(x) : emit_cast(graph, x, DTYPE_F32);
}

/* A float result has the type of the first float input, with these exceptions. */
static enum dtype output_dtype(struct onnx_node *node, const enum dtype *declared, size_t output)
{
    enum { NO_INPUT = -1 };
    static const struct {
        const char *op_type;
        size_t first_output, last_output;
        int like_input;
    } exceptions[] = {
        {"Attention", 2, 2, 2},
        {"BatchNormalization", 1, 2, 3},
        {"LayerNormalization", 1, 2, NO_INPUT},
        {"MelWeightMatrix", 0, 0, NO_INPUT},
        {"RMSNormalization", 0, 0, 1},
        {"SimplifiedLayerNormalization", 0, 0, 1},
        {"SimplifiedLayerNormalization", 1, 1, NO_INPUT},
        {"SkipLayerNormalization", 1, 2, NO_INPUT},
        {"SkipSimplifiedLayerNormalization", 1, 2, NO_INPUT},
    };
    if (onnx_int(node, "output_dtype", 0) == ELEMENT_TYPE_F32)
        return DTYPE_F32;
    for (size_t i = 0; i < COUNT_OF(exceptions); i++)
        if (output >= exceptions[i].first_output && output <= exceptions[i].last_output &&
            strcmp(exceptions[i].op_type, node->op_type) == 0)
            return exceptions[i].like_input == NO_INPUT ? DTYPE_F32
                                                        : declared[exceptions[i].like_input];
    for (size_t i = 0; i < MIN_INPUT_SLOTS; i++)
        if (dtype_is_float(declared[i]))
            return declared[i];
    return DTYPE_F32;
}

void half_floats_narrow_outputs(struct onnx_node *node, const enum dtype declared[MIN_INPUT_SLOTS])
{
    for (size_t i = 0; i < node->n_outputs && !graph_failed(node->graph); i++) {
        if (dtype_of(node->outputs[i]) != DTYPE_F32)
            continue;
        struct cast_attrs attrs = {output_dtype(node, declared, i), .is_optional = true};
        if (is_half(attrs.to))
            node->outputs[i] = graph_emit(node->graph, &op_cast, &attrs, node->outputs[i]);
    }
}

struct value *half_floats_cast_source(struct value *x, enum dtype to)
{
    return unrounded(x) && (to == DTYPE_F32 || to == x->type.dtype) ? unrounded(x) : x;
}
