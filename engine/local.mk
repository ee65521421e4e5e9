engine_sources = \
	%D%/binding.c \
	%D%/compiled.h \
	%D%/gpu.h \
	%D%/meaning.c %D%/meaning.h \
	%D%/model.c %D%/model.h \
	%D%/replica.c %D%/replica.h %D%/replica_check.c \
	%D%/routine.c %D%/routine.h %D%/routine_run.c \
	%D%/trim.c %D%/trim.h
engine_generated =

include %D%/ir/local.mk
include %D%/ops/local.mk
include %D%/import/local.mk
include %D%/passes/local.mk
include %D%/plan/local.mk
include %D%/cpu/local.mk
include %D%/device/local.mk

noinst_LIBRARIES += %D%/libengine.a
%C%_libengine_a_SOURCES = $(engine_sources)
nodist_%C%_libengine_a_SOURCES = $(engine_generated)

engine_libs = %D%/libengine.a $(kernels_libs) $(PROTOBUF_C_LIBS) -ldl
