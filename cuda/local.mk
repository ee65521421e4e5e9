# Built twice: by nvcc, and by the C++ compiler for the emulator.
cuda_kernels =
# C and C++ for the host, built once for both modules.
cuda_host =
cuda_headers = \
	%D%/activation.cuh \
	%D%/fixed_point.cuh \
	%D%/kernel.cuh \
	%D%/op.h \
	%D%/ptx.cuh

include %D%/build.mk
