# How the CUDA module is built. Automake knows nothing of nvcc, so the rules are GNU make's.
EXTRA_DIST += $(cuda_kernels) $(cuda_host) $(cuda_headers) %D%/module.map
CLEANFILES += libinferd-cuda.so

if HAVE_NVCC
cudamoduledir = $(pkglibdir)
cudamodule_DATA = libinferd-cuda.so
endif

# Machine code for each architecture, and PTX that the driver compiles for later ones.
CUDA_TARGETS = -gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80 \
	-gencode 'arch=compute_90,code=[sm_90,compute_90]'

# $(call cuda_objects,gpu|emulated,SOURCES)
cuda_objects = $(patsubst %,cuda/objects/$(1)/%.o,$(filter %.cu,$(2))) \
	$(patsubst %,cuda/objects/host/%.o,$(filter %.c %.cc,$(2)))

cuda_cppflags = $(DEFS) -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir) $(CPPFLAGS) \
	-MMD -MP -MT $@ -MF $(@:.o=.d)
# Kernels read memory through vector types, whatever it was written as.
cuda_cxx = $(CXX) $(cuda_cppflags) $(CUDA_CPPFLAGS) -std=gnu++17 -fPIC -pthread -Wall -Wextra \
	-Wshadow -Wno-unknown-pragmas -fno-strict-aliasing -ffp-contract=off -fno-math-errno \
	-fvisibility-inlines-hidden -fno-semantic-interposition $(WERROR_CFLAGS) $(SANITIZER_CFLAGS) \
	$(CXXFLAGS)
cuda_link = $(AM_V_GEN)$(CXX) -pthread $(SANITIZER_CFLAGS) $(CXXFLAGS) $(LDFLAGS) -o $@
cuda_link_module = $(cuda_link) -shared -Wl,--version-script=$(srcdir)/%D%/module.map \
	-Wl,-z,nodelete $(if $(SANITIZER_CFLAGS),,-Wl,-z,defs)
cuda_system_libs = -ldl -lrt -lm

# A distribution's CPPFLAGS hold options that only the host's compiler knows.
cuda/objects/gpu/%.cu.o: %.cu
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(NVCC) --forward-unknown-to-host-compiler $(filter-out -Wp%,$(cuda_cppflags)) \
		-std=c++17 -O2 -Xcompiler -fPIC $(CUDA_TARGETS) $(NVCC_WERROR_FLAGS) $(NVCCFLAGS) -c -o $@ $<

cuda/objects/emulated/%.cu.o: %.cu
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(cuda_cxx) -x c++ -c -o $@ $<

cuda/objects/host/%.cc.o: %.cc
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(cuda_cxx) -c -o $@ $<

cuda/objects/host/%.c.o: %.c
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(CC) $(cuda_cppflags) $(CUDA_CPPFLAGS) $(AM_CFLAGS) -fPIC $(CFLAGS) -c -o $@ $<

cuda_module_objects = $(call cuda_objects,gpu,$(cuda_kernels) $(cuda_host))

libinferd-cuda.so: $(cuda_module_objects) %D%/module.map
	$(cuda_link_module) $(cuda_module_objects) $(CUDA_LIBS) $(cuda_system_libs)

-include $(shell find cuda/objects -name '*.d' 2>/dev/null)

mostlyclean-local:
	rm -rf cuda/objects
