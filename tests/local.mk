if CAN_TEST
check_LIBRARIES += %D%/libsupport.a
%C%_libsupport_a_SOURCES = %D%/support/test.c %D%/support/test.h
test_libs = %D%/libsupport.a $(CHECK_LIBS)

include %D%/base/local.mk
include %D%/kernels/local.mk
include %D%/engine/local.mk
include %D%/cuda/local.mk
include %D%/protocol/local.mk
include %D%/daemon/local.mk
include %D%/daemon/image/local.mk
include %D%/daemon/vision/local.mk
include %D%/client/local.mk
include %D%/docs/local.mk
include %D%/examples/local.mk
include %D%/fuzz/local.mk
include %D%/safety/local.mk

# The tests in which threads meet, for ThreadSanitizer. Its own thread never rests, which test_machine
# would blame on the daemon, and it cannot follow the emulated GPU's fibres.
threaded_programs = %D%/client/check_client %D%/daemon/check_daemon %D%/engine/check_pool
unthreaded = command configuration devices gpu_module installed_files machine
threaded_tests = $(filter-out $(unthreaded:%=%D%/daemon/test_%.py),$(daemon_tests)) \
	%D%/daemon/vision/test_image_requests.py
check-threads:
	$(MAKE) $(AM_MAKEFLAGS) check check_PROGRAMS='$(threaded_programs)' \
		TESTS='$(threaded_tests) $(threaded_programs)'
else
check-local:
	@echo "The tests need Check, libwebpmux, and Python 3 with numpy: install them and configure again." >&2
	@false
endif
include %D%/console/local.mk
include %D%/deployment/local.mk
include %D%/interop/local.mk
include %D%/soak/local.mk

TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTHON) -B $(srcdir)/%D%/support/run_unittest.py
AM_TESTS_ENVIRONMENT = INFERD='$(abs_builddir)/inferd' CC='$(CC)' MAKE='$(MAKE)' \
	SANITIZER_CFLAGS='$(SANITIZER_CFLAGS)'; \
	INFERD_EMULATED_MODULE='$(emulated_module)'; export INFERD_EMULATED_MODULE INFERD CC MAKE SANITIZER_CFLAGS;
# LeakSanitizer misjudges where a loaded module's thread-local data ends, and can crash on it.
AM_TESTS_ENVIRONMENT += export ASAN_OPTIONS="intercept_tls_get_addr=0:$$ASAN_OPTIONS";
# A daemon that a test kills has no exit status to report a race by. The log's thread outlives
# main, for which ThreadSanitizer would put off every exit by a second.
AM_TESTS_ENVIRONMENT += export TSAN_OPTIONS="halt_on_error=1:atexit_sleep_ms=0:$$TSAN_OPTIONS";
EXTRA_DIST += %D%/support/run_unittest.py
EXTRA_DIST += %D%/support/daemon.py
EXTRA_DIST += %D%/support/machine.py
EXTRA_DIST += %D%/support/manager.py
EXTRA_DIST += %D%/support/node_case.py
EXTRA_DIST += %D%/support/onnx_writer.py
EXTRA_DIST += %D%/support/spatial.py
