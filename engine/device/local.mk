engine_sources += \
	%D%/audit.c %D%/audit.h \
	%D%/clone.c %D%/clone.h \
	%D%/connect.c \
	%D%/device.c %D%/device.h \
	%D%/halves.c \
	%D%/module.h \
	%D%/op.h \
	%D%/plan.c %D%/plan.h \
	%D%/precision.h \
	%D%/program.c %D%/program.h \
	%D%/run.c \
	%D%/sites.c %D%/sites.h \
	%D%/slot.c

# The daemon refuses a CUDA module that was built from other versions of these.
module_interface = base/dtype.h base/error.h base/tensor.h \
	kernels/bytewise.h kernels/elementwise.h \
	engine/ir/graph.h engine/ir/op.h engine/ir/type.h engine/ops/ops.h \
	%D%/module.h %D%/op.h %D%/precision.h

BUILT_SOURCES += %D%/build_id.h
CLEANFILES += %D%/build_id.h
%D%/device.$(OBJEXT) cuda/objects/host/cuda/module.cc.o: %D%/build_id.h

%D%/build_id.h: $(module_interface) Makefile
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)sum=$$(cd $(srcdir) && cat $(module_interface) | cksum | cut -d ' ' -f 1) && \
		printf '#define BUILD_ID "%s"\n#define MODULE_FOLDER "%s"\n' \
			"$(PACKAGE_VERSION)-$$sum" '$(pkglibdir)' >$@
