# Compiled once for each instruction set. Only those libraries get -m flags, so one binary runs on
# any CPU of its family.
vector_sources = \
	%D%/binary.c \
	%D%/blend.c \
	%D%/bytewise.c \
	%D%/convert.c \
	%D%/depthwise.c \
	%D%/depthwise_integer.c \
	%D%/fill.c \
	%D%/fold.c \
	%D%/gemm_f32.c \
	%D%/gemm_integer.c \
	%D%/hybrid.c \
	%D%/logic.c \
	%D%/pixels.c \
	%D%/pooling.c \
	%D%/quantized.c \
	%D%/saturation.c \
	%D%/topk.c \
	%D%/transpose.c \
	%D%/unary.c \
	%D%/winograd.c \
	%D%/winograd_late.c

noinst_LIBRARIES += %D%/libkernels.a
%C%_libkernels_a_SOURCES = $(vector_sources) \
	%D%/blas.c %D%/blas.h \
	%D%/blend.h \
	%D%/bytewise.h \
	%D%/depthwise.h \
	%D%/elementwise.c %D%/elementwise.h \
	%D%/family.h \
	%D%/fft.c %D%/fft.h \
	%D%/fill.h \
	%D%/fixed_point.c %D%/fixed_point.h \
	%D%/fold.h \
	%D%/gemm.h %D%/gemm_tiles.h \
	%D%/hybrid.h \
	%D%/kernels.c %D%/kernels.h \
	%D%/pixels.h \
	%D%/pooling.h \
	%D%/quantized.h \
	%D%/topk.h \
	%D%/transpose.h \
	%D%/vec.h %D%/vec_avx2.h %D%/vec_avx512.h %D%/vec_neon.h %D%/vec_portable.h \
	%D%/vec_dot.h %D%/vec_lanes.h %D%/vec_math.h %D%/vec_quantized.h \
	%D%/wide.c %D%/wide.h \
	%D%/winograd.h

isa_libs =
if HAVE_X86_KERNELS
isa_libs += %D%/libavx2.a %D%/libavx512.a
%C%_libavx2_a_SOURCES = $(vector_sources)
%C%_libavx2_a_CFLAGS = $(AM_CFLAGS) -DVEC_AVX2 -mavx2 -mfma
%C%_libavx512_a_SOURCES = $(vector_sources)
%C%_libavx512_a_CFLAGS = $(AM_CFLAGS) -DVEC_AVX512 $(AVX512_CFLAGS)
endif
if HAVE_NEON_KERNELS
isa_libs += %D%/libneon.a
%C%_libneon_a_SOURCES = $(vector_sources)
%C%_libneon_a_CFLAGS = $(AM_CFLAGS) -DVEC_NEON
endif
noinst_LIBRARIES += $(isa_libs)

kernels_libs = %D%/libkernels.a $(isa_libs) $(OPENBLAS_LIBS) $(base_libs)
