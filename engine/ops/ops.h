/* engine/ops/ops.h: the operators that both file formats lower to, and their attributes.
 *
 * Inputs in [brackets] are optional. An axis may be negative, counting from the end. Lists of axes,
 * sizes and indices are i32 or i64 tensors, which need not be constant. Images are channels-last.
 * Arithmetic is on f32 unless an operator names other types.
 *
 * No output's shape depends on data that is not a deciding input. An operator that finds a varying
 * number of results gives room for the most, and their count; a Slice by that count follows it. */
#pragma once
#include "engine/ir/graph.h"
#include "kernels/bytewise.h"
#include "kernels/elementwise.h"

extern const struct op op_binary, op_cast, op_concat, op_conv, op_conv_integer, op_dequantize,
    op_downsample, op_expand, op_flatten, op_gather, op_identity, op_if, op_loop, op_lookup,
    op_matmul, op_pad, op_pool, op_qbinary, op_qconv, op_quantize, op_reduce, op_reshape,
    op_sequence_topk, op_shape, op_slice, op_softmax, op_squeeze, op_transpose, op_unary,
    op_unsqueeze, op_where;

/* Unary(x) has `struct unary` for attributes, and takes f64. Clamp, abs, neg and sign take integers
 * too, and "not" takes bool alone. Where(condition, a, b) and Binary(a, b) broadcast. Binary takes
 * f32, f64, every integer type and bool, as the kind allows; a comparison gives bool. */
struct binary_attrs {
    enum binary_kind kind;
};

/* Cast(x), between any two types. Floats become integers by truncation, and saturate.
 * BitCast(x) keeps the bits, for a type of the same size other than bool. */
extern const struct op op_bitcast;
struct cast_attrs {
    enum dtype to;
    bool is_optional; /* a reader that wants x's type may take x, and so skip the rounding */
};

/* Bucketize(x, boundaries) gives i32: how many of the sorted boundaries are not above x. */
extern const struct op op_bucketize;

/* Views, for any type: Identity(x), Squeeze(x, [axes]), Unsqueeze(x, axes), and these two.
 * Reshape(x, sizes): one size may be -1. */
struct reshape_attrs {
    bool zero_copies; /* a size of 0 stands for the input's size on that axis */
    bool keeps_rows;  /* axis 0 keeps the input's size, whatever sizes[0] says */
};

/* Flatten(x) gives a matrix: the axes before `axis`, by the rest. `axis` may equal the rank.
 * Concat(x...), Gather(x, indices) and Softmax(x) work along `axis`. Indices may be negative. */
struct axis_attrs {
    int64_t axis;
};

/* Shape(x) gives the sizes as i64.
 * Slice(x, starts, ends, [axes], [steps]) is ONNX's.
 * Expand(x, sizes) broadcasts both ways, as ONNX's does.
 * Transpose(x, [perm]): output axis i is input axis perm[i]. No perm reverses the axes. */
struct transpose_attrs {
    bool negative_axes; /* whether perm may hold them */
};

extern const struct op op_cumulate, op_determinant, op_nonzero, op_pick, op_range, op_scatter,
    op_suppress, op_tile, op_topk, op_unique;

/* Range(start, limit, delta) takes single numbers of one type: f32, f64 or a signed integer.
 * Tile(x, repeats) has a count for each axis.
 *
 * Pick(x, indices) reads the elements that the indices address, and Scatter(x, indices, updates)
 * gives x with those replaced. The updates have the shape that Pick would give, and apply in order.
 * Indices may be negative. They address in one of two ways:
 * - They have x's rank, and each stands in for its own coordinate along `axis`.
 * - As `tuples`, their last axis holds k coordinates, for x's axes from `axis` on. Their first
 *   `batch_axes` axes, at most `axis`, go with x's. Pick's shape is then
 *   x[:axis] + indices[batch_axes:-1] + x[axis+k:]. */
struct addressing {
    bool tuples;
    int64_t axis, batch_axes;
};
struct scatter_attrs {
    struct addressing addressing;
    bool combines; /* an element becomes Binary(element, update) */
    enum binary_kind kind;
};

/* Cumulate(x, axis) gives running sums of f32, f64, and 32-bit and 64-bit integers.
 * Determinant(x[...,M,M]) takes f32 and f64. */
struct cumulate_attrs {
    bool product;
    bool exclusive; /* an element is left out of its own result */
    bool reverse;
};

/* TopK(x, k) gives the k greatest along `axis` in order, and their i64 indices. Equal elements keep
 * their order. Here and in Unique, x has any type, and all NaNs are one number, the greatest. */
struct topk_attrs {
    int64_t axis;
    bool smallest;
};

/* NonZero(x) gives where x is not zero, as i64 places in the flattened x, and their count[1].
 * Unique(x[N,...]) finds the distinct slices along axis 0. It gives, all in i64: where each first
 * occurs; their count[1]; for each slice, which of them it is; and how often each occurs. */
struct unique_attrs {
    bool sorted; /* in ascending order, rather than as they occur */
};

/* Suppress(boxes[B,N,4], scores[B,C,N], limit, max_overlap, [min_score], [sigma]) is non-maximum
 * suppression within each class. A box is two opposite corners. `limit` is an integer, and the rest
 * are single f32s. A score must exceed min_score. A positive sigma also fades the scores of boxes
 * that overlap less. With R = min(limit, N), it gives the chosen boxes' i64 indices[B,C,R], their
 * counts[B,C] and, optionally, their scores[B,C,R], with zeros after each class's last. */
enum {
    SUPPRESS_BOXES,
    SUPPRESS_SCORES,
    SUPPRESS_LIMIT,
    SUPPRESS_MAX_OVERLAP,
    SUPPRESS_MIN_SCORE,
    SUPPRESS_SIGMA
};
struct suppress_attrs {
    bool centred;   /* a box is its centre and its sizes instead */
    bool inclusive; /* an overlap of exactly max_overlap suppresses too */
    bool joined;    /* give only one list of places in the flattened scores, and its count[1] */
};

/* Pad(x, pads, [fill], [axes]): pads holds all the befores, then all the afters. A negative one
 * crops. `fill` is one element of x's type, zero by default. */
enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP, PAD_SYMMETRIC };
struct pad_attrs {
    enum pad_mode mode;
};

/* Reduce(x, [axes]) leaves each reduced axis in place, with size 1. It takes f32, f64 and
 * integers, and max and min take bool. The last two kinds give an i64 index along a single axis. */
enum reduce_kind {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_PRODUCT,
    REDUCE_ARG_MAX,
    REDUCE_ARG_MIN,
};
struct reduce_attrs {
    enum reduce_kind kind;
    bool empty_is_none; /* without axes, reduce none of them rather than all */
    bool last_index;    /* of equal extremes, give the last index rather than the first */
};

struct softmax_attrs {
    int64_t axis;
    bool log;
};

/* How a kernel slides over an image. Each pair is height, then width. */
enum padding { PADDING_EXPLICIT, PADDING_SAME_UPPER, PADDING_SAME_LOWER };
struct window {
    int64_t strides[2], dilations[2];
    enum padding padding;
    int64_t pads_before[2], pads_after[2]; /* for PADDING_EXPLICIT */
};

/* Pool(x[N,H,W,C]) takes u8 and i8 too, whose means round halves away from zero. */
enum pool_kind { POOL_MAX, POOL_MEAN, POOL_SUM /* f32 only */ };
struct pool_attrs {
    enum pool_kind kind;
    int64_t kernel[2];
    struct window window;
    bool ceil_mode;      /* keep a last, partial window, unless it starts in the padding */
    bool counts_padding; /* in the divisor of a mean */
};

/* Conv(x[N,H,W,C], filter[O,KH,KW,C/G], [bias[O]], [residual]) gives [N,OH,OW,O].
 * With a filter[O,C] it is a dense layer on the last axis of any x, and has no window.
 * The residual has the output's shape. It is added before the activation; only passes set them. */
enum { CONV_X, CONV_FILTER, CONV_BIAS, CONV_RESIDUAL };
struct conv_attrs {
    struct window window;
    int64_t groups; /* 0 means as many as the filter's depth goes into C */
    struct unary activation;
};

/* ConvInteger(x, filter, filter_zero_points, [x_zero_point]) is Conv on u8 or i8 less their zero
 * points, and gives the exact i32 sums. The filter's are single or one per output channel, and x's
 * is single. It has Conv's attributes, but no activation. */
enum { CONV_INTEGER_FILTER_ZERO = 2, CONV_INTEGER_X_ZERO };

enum { MAX_SPATIAL_AXES = 3 };

/* How a kernel slides along two or three axes. */
struct sliding {
    int64_t n_axes;
    int64_t kernel[MAX_SPATIAL_AXES], strides[MAX_SPATIAL_AXES], dilations[MAX_SPATIAL_AXES];
    enum padding padding;
    int64_t before[MAX_SPATIAL_AXES], after[MAX_SPATIAL_AXES];
};

/* These two take channels-first images.
 * PoolIndices(x[N,C,...]) gives the i64 place in all of x of each window's maximum. A single
 * spatial axis goes with the last of the sliding's.
 * Col2Im(x[N,C*K,L], image_sizes, block_sizes) is ONNX's, and ignores the sliding's kernel. */
extern const struct op op_col2im, op_pool_indices;
struct pool_indices_attrs {
    struct sliding sliding;
    bool ceil_mode;
    bool column_major; /* within a channel */
};
struct col2im_attrs {
    struct sliding sliding;
};

/* DepthToSpace(x[N,H,W,C]) spreads each pixel's channels over a block of pixels, and then crops.
 * The channels are laid out as [groups, block..., the rest]. It takes [N,D,H,W,C] as well. */
extern const struct op op_depth_to_space;
struct depth_to_space_attrs {
    int64_t block[3];
    int64_t groups; /* 0 means one for each output channel */
    int64_t crop_before[3], crop_after[3];
};

/* Unfold(x[N,D,H,W,C]) slides along D by the window's height, and stacks the planes under the
 * kernel: the output's channels are [groups, kernel, C / groups]. */
extern const struct op op_unfold;
struct unfold_attrs {
    int64_t kernel;
    struct window window;
    int64_t groups;
};

/* Resize(x, [scales], [sizes], [roi], [axes]) is ONNX's, with either f32 scales or sizes. The axes
 * are constant. The nearest mode takes any type, unless it crops. */
extern const struct op op_resize;
enum { RESIZE_X, RESIZE_SCALES, RESIZE_SIZES, RESIZE_ROI, RESIZE_AXES };
enum resize_mode { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC };
enum resize_coordinates {
    RESIZE_HALF_PIXEL,
    RESIZE_HALF_PIXEL_SYMMETRIC,
    RESIZE_PYTORCH_HALF_PIXEL,
    RESIZE_ALIGN_CORNERS,
    RESIZE_ASYMMETRIC,
    RESIZE_TF_HALF_PIXEL,
    RESIZE_CROP,
};
enum resize_nearest {
    NEAREST_HALF_DOWN,
    NEAREST_HALF_UP,
    NEAREST_FLOOR,
    NEAREST_CEIL,
    NEAREST_BY_DIRECTION, /* ceil along an axis that shrinks, and floor otherwise */
};
enum resize_aspect { RESIZE_STRETCH, RESIZE_NOT_LARGER, RESIZE_NOT_SMALLER };
struct resize_attrs {
    enum resize_mode mode;
    enum resize_coordinates coordinates;
    enum resize_nearest nearest;
    enum resize_aspect aspect;
    bool antialias, excludes_outside;
    /* Refuse a scale that gives a fractional size. With aligned corners, ONNX 1.22's
     * reference keeps the fraction, while ONNX Runtime and PyTorch drop it. */
    bool needs_whole_sizes;
    /* Round coordinates as TensorFlow Lite does. The axes must then be 1 and 2 of [N,H,W,C], and
     * the linear mode takes i8 too, in fixed point. */
    bool like_tflite;
    float cubic_a, outside;
};

/* GridSample(x[N,H,W,C], grid[N,OH,OW,2]) is ONNX's, and takes [N,D,H,W,C] as well.
 * RoiAlign(x[N,H,W,C], boxes[R,4], images[R]) is ONNX's too, and gives [R,bins...,C].
 * Deform(x[N,H,W,C], offsets, [mask]) reads the K shifted taps of a deformable convolution, as
 * [N,OH,OW*K,C]. The offsets and mask are ONNX's, channels-last. The padding is explicit. */
extern const struct op op_deform, op_grid_sample, op_roi_align;
enum grid_outside { OUTSIDE_ZEROS, OUTSIDE_BORDER, OUTSIDE_REFLECTION };
struct grid_sample_attrs {
    enum resize_mode mode;
    enum grid_outside outside;
    bool aligns_corners;
};
struct roi_align_attrs {
    int64_t bins[2];
    int64_t samples; /* along each side of a bin; 0 means about one to a pixel */
    float scale;
    bool half_pixel, takes_max;
};
struct deform_attrs {
    int64_t kernel[2];
    struct window window;
    int64_t groups; /* of channels that share offsets */
};

/* MatMul(a, b) is numpy's, also for f64 and integers of 32 and 64 bits.
 * Downsample(x[N,H,W,C]) gives the means of square tiles. */
struct downsample_attrs {
    int64_t scale;
    bool channels_first; /* x and the output are [N,C,H,W] instead */
};

/* Attend(q, k, v, [bias]) is MatMul(Softmax(MatMul(q, k) * scale + bias), v), with the softmax
 * along the last axis. Only a pass makes it. */
extern const struct op op_attend;
struct attend_attrs {
    float scale;
    bool zeroes_nan; /* in the softmax's result */
};

/* Fourier(x[...,n,1|2], length, [hop], [window[length]]) transforms real or complex signals, cut or
 * padded to `length`, into [...,length,2]. With a hop it transforms the whole frames that start
 * that far apart, into [...,frames,length,2]. */
extern const struct op op_fourier;
enum { FOURIER_X, FOURIER_LENGTH, FOURIER_HOP, FOURIER_WINDOW };
struct fourier_attrs {
    bool inverse;
    bool onesided; /* the spectrum has only its first length / 2 + 1 bins; an inverse is real */
};

/* LayerNorm(x, [scale], [bias]) gives each row, along the last axis, a mean of 0 and a variance of
 * 1. Scale and bias are vectors as long as a row. */
extern const struct op op_layer_norm;
struct layer_norm_attrs {
    float epsilon;
    bool keeps_mean; /* only divide, by the root of the mean square */
};

/* Recurrent(x[T,N,G*H], weights[G*H,H], [lengths[N]], [h[1,N,H]], [c[1,N,H]], [peepholes[3*H]],
 * [reset_bias[H]]) runs a cell along T, and gives y[T,N,H], the last h and, for an LSTM, the last
 * c. x is each gate's share of the layer's input, biases included: a dense Conv makes it. The G
 * gates are in ONNX's order: an LSTM's are input, output, forget and cell, with peepholes for the
 * first three, and a GRU's are update, reset and hidden. States start at zero by default. Lengths
 * are i32; past its length a sequence's y is zero, and an empty sequence's last states are zero. */
extern const struct op op_recurrent;
enum cell_kind { CELL_PLAIN, CELL_GRU, CELL_LSTM };
enum {
    RECURRENT_X,
    RECURRENT_WEIGHTS,
    RECURRENT_LENGTHS,
    RECURRENT_H,
    RECURRENT_C,
    RECURRENT_PEEPHOLES,
    RECURRENT_RESET_BIAS,
};
/* Whether h goes into its product as QuantizeRows would round it. Not for a GRU. */
enum state_rounding { STATE_EXACT, STATE_SYMMETRIC, STATE_ASYMMETRIC };
struct recurrent_attrs {
    enum cell_kind cell;
    enum state_rounding state_rounding;
    /* For the gates, for the new content, and for an LSTM's output: usually sigmoid, tanh and tanh.
     * A plain cell has the first alone. */
    struct unary activations[3];
    float gate_clip, cell_clip; /* bound the gates' sums, and an LSTM's c, to +-this; 0 for none */
    bool batch_first;           /* the first two axes of x, y, h and c are swapped */
    bool reverse;               /* run from each sequence's last step to its first */
    bool couples_forget;        /* an LSTM's forget gate is 1 less its input gate */
    bool resets_product;        /* a GRU's reset gate scales h * weights + reset_bias, not h */
};

/* QLstm(sums i32[T,N,4H], weights i8[4H,H], factors i32[9,2], curves i16[3,65536], [h], [c]) is
 * Recurrent for TFLite's integer LSTM, and always has three outputs. The gates are input, forget,
 * cell and output. The fixed-point factors are each gate's for the sums, each gate's for the
 * product with h, and the output's. The curves are the gates' logistic and tanh, and the cell's
 * tanh. */
extern const struct op op_qlstm;
enum { QLSTM_SUMS, QLSTM_WEIGHTS, QLSTM_FACTORS, QLSTM_CURVES, QLSTM_H, QLSTM_C };
struct qlstm_attrs {
    int64_t h_zero, y_zero;
    int64_t cell_whole_bits, cell_clip; /* a clip of 0 is none */
    bool batch_first, couples_forget;   /* the input gate is then 1 less the forget gate */
};

/* SequenceTopkAvgPooling(x, row_lengths, col_lengths) gives out and, optionally, pos. */
struct sequence_topk_attrs {
    int64_t channel_num;
    struct ints topks;
};

/* Quantize(x, scale, zero_point) gives the zero point's type: u8, i8, u16 or i16.
 * Dequantize(x, scale, [zero_point]) takes i32 as well.
 * Scales and zero points are single, or vectors along `axis`. A Quantize's rule also holds for the
 * integer operator that it is fused into. */
enum rounding {
    ROUNDING_ONNX,   /* scale in float32, halves to even */
    ROUNDING_TFLITE, /* halves away from zero; integer operators scale in fixed point */
};
enum { QUANT_X, QUANT_SCALE, QUANT_ZERO_POINT };
struct quantize_attrs {
    int64_t axis;
    enum rounding rounding;
};

/* QuantizeRows(x) quantises each row by its own range, as TFLite's dynamic-range layers do; a row
 * spans the axes from `axis` on. It gives i8, and the rows' f32 scales and i32 zero points, with
 * size 1 along those axes. With one output, it gives the floats that the bytes would stand for.
 * ScaleSums(sums, scales, zero_points, filter_scales[O], [filter_sums[O]], [bias[O]]) makes floats
 * of a ConvInteger of those bytes, and clamps them. Without filter_sums, zero points count as 0. */
extern const struct op op_quantize_rows, op_scale_sums;
struct quantize_rows_attrs {
    int64_t axis;
    bool asymmetric;
};
struct scale_sums_attrs {
    float lowest, highest;
};

/* If(condition, captured...) runs one of two child graphs. Each has the captured values for inputs,
 * and the node's outputs for outputs.
 * Loop(limit, condition, carried..., captured...) runs its body until the i64 limit is reached or
 * the condition is false. The body takes (iteration, condition, carried..., captured...) and gives
 * (condition, carried..., scanned...). The node gives the last carried values, and then each
 * scanned value's history along a new first axis. A carried value may change shape as far as the
 * body's input allows. No two nodes share a child. */
struct if_attrs {
    struct graph *then_branch, *else_branch;
};
enum { LOOP_LIMIT, LOOP_CONDITION, LOOP_CARRIED };
struct loop_attrs {
    struct graph *body;
    int64_t n_carried;
};

/* The rest give u8 or i8, of type `to`. Passes make them, and the TFLite importer.
 * Lookup(x, table[256]) indexes the table by x's byte. */
struct quantization {
    float scale;
    int64_t zero_point;
};
struct quantized_output {
    enum dtype to;
    struct quantization y;
    int64_t bounds[2]; /* the activation, as the lowest and highest result */
    enum rounding rounding;
};

/* QBinary(a, b) broadcasts. With ONNX's rounding it only adds, subtracts and multiplies. */
struct qbinary_attrs {
    enum qbinary_kind kind;
    struct quantization a, b;
    struct quantized_output output;
};

/* These three round as TFLite does.
 * QReduce(x) gives sums or means along axes [begin, end), which stay with size 1.
 * QSoftmax(x, powers[256]) works along the last axis, and gives 256ths from x's lowest byte up. The
 * i32 powers are e to the minus so many steps, in units of 2^-31.
 * Requantize(sums) takes whole f32 numbers, which count steps of a_scale * b_scale. */
extern const struct op op_qreduce, op_qsoftmax, op_requantize;
struct qreduce_attrs {
    int64_t begin, end;
    bool is_mean;
    struct quantization x;
    struct quantized_output output;
};
struct requantize_attrs {
    float a_scale, b_scale;
    struct quantized_output output;
};

/* QConv(x, filter, filter_scales, filter_zero_points, [bias]) is Conv with exact i32 sums. Scales
 * and zero points are single or one per output channel. The bias is i32, in the sums' units. */
enum { QCONV_X, QCONV_FILTER, QCONV_SCALES, QCONV_ZERO_POINTS, QCONV_BIAS };
struct qconv_attrs {
    struct window window;
    int64_t groups;
    struct quantization x;
    struct quantized_output output;
};
