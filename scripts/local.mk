EXTRA_DIST += \
	%D%/check-deployment \
	%D%/coverage \
	%D%/fuzz \
	%D%/lib.sh \
	%D%/lint \
	%D%/lint-requirements.txt \
	%D%/list_operators.py \
	%D%/serve \
	%D%/soak \
	%D%/test \
	%D%/test-console \
	%D%/test-interop \
	%D%/test-kernels \
	.clang-format \
	.clang-tidy \
	mypy.ini \
	ruff.toml
