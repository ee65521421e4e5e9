check_PROGRAMS += %D%/check_kernels
TESTS += %D%/check_kernels
%C%_check_kernels_SOURCES = \
	%D%/harness.c %D%/harness.h \
	%D%/test_blend.c \
	%D%/test_elementwise.c \
	%D%/test_fixed_point.c \
	%D%/test_fold.c \
	%D%/test_pixels.c \
	%D%/test_pooling.c \
	%D%/test_topk.c \
	%D%/test_transpose.c \
	%D%/test_wide.c
%C%_check_kernels_LDADD = $(test_libs) $(kernels_libs)
EXTRA_DIST += %D%/simulated/immintrin.h
