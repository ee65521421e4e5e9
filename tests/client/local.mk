check_PROGRAMS += %D%/check_client
%C%_check_client_LDADD = $(test_libs) $(ctl_libs)
%C%_check_client_LDFLAGS = $(client_ldflags)
%C%_check_client_SOURCES = %D%/served.c %D%/served.h \
	%D%/test_faulty_daemon.c \
	%D%/test_findings.c \
	%D%/test_histogram.c \
	%D%/test_library.c \
	%D%/test_restart.c

client_test_files = %D%/swatches.onnx %D%/double.onnx %D%/endless.onnx %D%/teal.png
check_DATA += $(client_test_files)
$(client_test_files): %D%/write_model.py tests/support/serving.py tests/support/vision.py
	$(AM_V_GEN)$(MKDIR_P) $(@D) && PYTHONPATH='$(srcdir)/tests' $(PYTHON) -B $(srcdir)/%D%/write_model.py $@
CLEANFILES += $(client_test_files)

client_tests = %D%/test_classify.py %D%/test_inferctl.py %D%/test_installed.py %D%/test_npy.py
TESTS += %D%/check_client $(client_tests)
EXTRA_DIST += $(client_tests) %D%/write_model.py tests/support/inferctl.py
