EXTRA_DIST += %D%/as_onnx.py %D%/as_torch.py %D%/networks.py %D%/pack %D%/run.py %D%/steps.py \
	%D%/versions.py
CLEANFILES += inferd-gpu-bundle.tar.gz

if HAVE_NVCC
gpu-bundle: $(BUILT_SOURCES) inferd inferctl libinferd-cuda.so libinferd-cuda-emulated.so \
		tests/cuda/check_kernels tests/cuda/check_kernels_gpu
	$(srcdir)/%D%/pack '$(top_srcdir)' '$(NVCC)'
else
gpu-bundle:
	@echo "The bundle needs nvcc: configure again where it is found, or with NVCC=PATH." >&2
	@false
endif
