EXTRA_DIST += %D%/check-deployment %D%/fuzz %D%/lib.sh %D%/lint %D%/lint-requirements.txt %D%/serve %D%/soak %D%/test %D%/test-kernels \
	%D%/list_operators.py \
	.clang-format .clang-tidy mypy.ini ruff.toml
