# The kernel tests, built for the emulator and for a GPU. A .cc file is compiled once for both, so
# only a test with kernels of its own is a .cu file.
cuda_tests = \
	%D%/general_case.cc \
	%D%/harness.cu \
	%D%/test_attend.cc \
	%D%/test_candidates.cc \
	%D%/test_contest.cc \
	%D%/test_elementwise.cc \
	%D%/test_gemm.cc \
	%D%/test_images.cc \
	%D%/test_instructions.cu \
	%D%/test_lines.cc \
	%D%/test_matrix.cc \
	%D%/test_movement.cc
# Those that make sense on the emulator alone.
cuda_emulated_tests = %D%/test_emulator.cu %D%/test_trial_faults.cc
cuda_emulator = \
	%D%/emulator/control.cc \
	%D%/emulator/devices.cc \
	%D%/emulator/fiber.cc \
	%D%/emulator/grid.cc \
	%D%/emulator/instructions.cc \
	%D%/emulator/memory.cc \
	%D%/emulator/streams.cc
EXTRA_DIST += $(cuda_tests) $(cuda_emulated_tests) $(cuda_emulator) \
	%D%/emulator/control.h \
	%D%/emulator/device.h \
	%D%/emulator/fiber.h \
	%D%/emulator/grid.h \
	%D%/emulator/instructions.h \
	%D%/emulator/runtime.h \
	%D%/general_case.h \
	%D%/harness.h \
	%D%/test_linking.py \
	%D%/tuning_task.h
CLEANFILES += libinferd-cuda-emulated.so %D%/check_kernels %D%/check_kernels_gpu

if HAVE_CUDA_EMULATOR
check_DATA += libinferd-cuda-emulated.so
check_SCRIPTS += %D%/check_kernels
TESTS += %D%/check_kernels %D%/test_linking.py
# Empty where there is no emulator, which tells the tests that need it to skip.
emulated_module = $(abs_builddir)/libinferd-cuda-emulated.so
endif

emulated_objects = $(call cuda_objects,emulated,$(cuda_kernels) $(cuda_host) $(cuda_emulator))

libinferd-cuda-emulated.so: $(emulated_objects) cuda/module.map
	$(cuda_link_module) $(emulated_objects) $(cuda_system_libs)

# The CPU back end is the reference for the general operators.
cuda_reference = $(filter %.a,$(engine_libs))

%D%/check_kernels: $(emulated_objects) \
		$(call cuda_objects,emulated,$(cuda_tests) $(cuda_emulated_tests)) $(cuda_reference)
	@$(MKDIR_P) $(@D)
	$(cuda_link) $^ $(OPENBLAS_LIBS) $(cuda_system_libs)

%D%/check_kernels_gpu: $(call cuda_objects,gpu,$(cuda_kernels) $(cuda_host) $(cuda_tests)) \
		$(cuda_reference)
	@$(MKDIR_P) $(@D)
	$(cuda_link) $^ $(OPENBLAS_LIBS) $(CUDA_LIBS) $(cuda_system_libs)
