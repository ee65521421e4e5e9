engine_sources += \
	%D%/addressing.c %D%/addressing.h \
	%D%/attend.c \
	%D%/binary.c \
	%D%/bitcast.c \
	%D%/bucketize.c \
	%D%/cast.c \
	%D%/concat.c \
	%D%/control.c \
	%D%/copy.c %D%/copy.h \
	%D%/cumulate.c \
	%D%/determinant.c \
	%D%/downsample.c \
	%D%/emit.h \
	%D%/expand.c \
	%D%/flatten.c \
	%D%/fourier.c \
	%D%/gather.c \
	%D%/identity.c \
	%D%/layer_norm.c \
	%D%/lines.c %D%/lines.h \
	%D%/nonzero.c \
	%D%/operands.c %D%/operands.h \
	%D%/ops.h \
	%D%/pad.c \
	%D%/pick.c \
	%D%/pool.c \
	%D%/range.c \
	%D%/recurrent.c \
	%D%/reduce.c \
	%D%/reshape.c \
	%D%/scatter.c \
	%D%/sequence_topk.c \
	%D%/shape.c \
	%D%/slice.c \
	%D%/softmax.c \
	%D%/sorting.c %D%/sorting.h \
	%D%/squeeze.c \
	%D%/suppress.c \
	%D%/tile.c \
	%D%/topk.c \
	%D%/transpose.c \
	%D%/unary.c \
	%D%/unique.c \
	%D%/unsqueeze.c \
	%D%/view.c %D%/view.h \
	%D%/walk.c %D%/walk.h \
	%D%/where.c \
	%D%/window.c %D%/window.h

# Resampling and rearranging images.
engine_sources += \
	%D%/chain/chain.c %D%/chain/chain.h \
	%D%/chain/strips.c \
	%D%/col2im.c \
	%D%/depth_to_space.c \
	%D%/pool_indices.c \
	%D%/resize.c \
	%D%/resize/resize.h \
	%D%/resize/sample.c \
	%D%/resize/taps.c \
	%D%/sampling/deform.c \
	%D%/sampling/grid_sample.c \
	%D%/sampling/roi_align.c \
	%D%/sampling/taps.h \
	%D%/unfold.c

# Convolution, matrix products and quantisation.
engine_sources += \
	%D%/conv.c \
	%D%/conv_integer.c \
	%D%/conv/conv.h \
	%D%/conv/depthwise.c \
	%D%/conv/depthwise_integer.c \
	%D%/conv/gemm_f32.c \
	%D%/conv/gemm_integer.c \
	%D%/conv/geometry.c \
	%D%/conv/plain.c \
	%D%/conv/tiling.c %D%/conv/tiling.h \
	%D%/conv/weights.c \
	%D%/conv/winograd.c %D%/conv/winograd.h \
	%D%/conv/winograd_choice.c \
	%D%/conv/winograd_late.c \
	%D%/conv/winograd_rows.c \
	%D%/lookup.c \
	%D%/matmul.c \
	%D%/qbinary.c \
	%D%/qconv.c \
	%D%/qlstm.c \
	%D%/qreduce.c \
	%D%/qsoftmax.c \
	%D%/quantization.c %D%/quantization.h \
	%D%/quantize.c \
	%D%/quantize_rows.c \
	%D%/requantize.c \
	%D%/scale_sums.c
