cuda_kernels += \
	%D%/attend.cu \
	%D%/copy.cu \
	%D%/floats.cu \
	%D%/integers.cu \
	%D%/normalize.cu \
	%D%/pool.cu \
	%D%/quantized.cu \
	%D%/rearrange.cu \
	%D%/reduce.cu \
	%D%/resize.cu \
	%D%/sequence_topk.cu
cuda_host += %D%/general.cc
cuda_headers += \
	%D%/bytes.cuh \
	%D%/general.h \
	%D%/map.cuh \
	%D%/remap.cuh \
	%D%/strided.cuh \
	%D%/team.cuh \
	%D%/threads.cuh
# Padding, scale factors and resampling taps are worked out by the code that the CPU uses.
cuda_host += engine/ir/step.c engine/ops/quantization.c engine/ops/resize/taps.c \
	engine/ops/window.c kernels/fixed_point.c
