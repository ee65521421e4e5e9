# Built twice: by nvcc, and by the C++ compiler for the emulator.
cuda_kernels = \
	%D%/storage.cu
# C and C++ for the host, built once for both modules.
cuda_host = \
	base/dtype.c base/error.c base/tensor.c \
	%D%/device.cc \
	%D%/module.cc \
	%D%/queue.cc
cuda_headers = \
	%D%/activation.cuh \
	%D%/fixed_point.cuh \
	%D%/host.h \
	%D%/kernel.cuh \
	%D%/op.h \
	%D%/ptx.cuh

include %D%/matrix/local.mk
include %D%/ops/local.mk
include %D%/tuning/local.mk
include %D%/build.mk
