# These need packages from PyPI, so scripts/test-interop runs them, and `make check` does not.
EXTRA_DIST += %D%/requirements.txt %D%/schemathesis_hooks.py %D%/server.py \
	%D%/test_kserve.py %D%/test_openapi.py %D%/test_perf_analyzer.py %D%/test_tritonclient.py
