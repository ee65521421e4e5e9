# A target is fuzz_NAME.c, listed here, with its seeds in seeds/NAME.py. The client's targets have
# names that begin with client_, and a program of their own: its symbols clash with the daemon's.
fuzz_frame = %D%/driver.c %D%/fuzz.c %D%/fuzz.h %D%/mutate.c %D%/target.h \
	tests/support/exact_region.c
check_PROGRAMS += %D%/server %D%/client

%C%_server_SOURCES = $(fuzz_frame) %D%/model.c %D%/model.h %D%/served.c %D%/served.h
%C%_server_SOURCES += %D%/fuzz_compression.c
%C%_server_SOURCES += %D%/fuzz_config_pbtxt.c
%C%_server_SOURCES += %D%/fuzz_ensemble.c
%C%_server_SOURCES += %D%/fuzz_exif.c
%C%_server_SOURCES += %D%/fuzz_findings.c
%C%_server_SOURCES += %D%/fuzz_form.c
%C%_server_SOURCES += %D%/fuzz_frames.c
%C%_server_SOURCES += %D%/fuzz_grpc.c
%C%_server_SOURCES += %D%/fuzz_grpc_infer.c
%C%_server_SOURCES += %D%/fuzz_http.c
%C%_server_SOURCES += %D%/fuzz_image.c
%C%_server_SOURCES += %D%/fuzz_infer_json.c
%C%_server_SOURCES += %D%/fuzz_onnx.c
%C%_server_SOURCES += %D%/fuzz_predict.c
%C%_server_SOURCES += %D%/fuzz_settings.c
%C%_server_SOURCES += %D%/fuzz_side_files.c
%C%_server_SOURCES += %D%/fuzz_tflite.c
%C%_server_LDADD = $(daemon_libs)
%C%_server_LDFLAGS = $(FUZZER_LDFLAGS)
%D%/fuzz_grpc_infer.o: protocol/grpc/inference.pb-c.h

%C%_client_SOURCES = $(fuzz_frame)
%C%_client_SOURCES += %D%/fuzz_client_frames.c
%C%_client_SOURCES += %D%/fuzz_client_npy.c
%C%_client_LDADD = $(ctl_libs)
%C%_client_LDFLAGS = $(client_ldflags) $(FUZZER_LDFLAGS)

TESTS += %D%/test_fuzz.py
EXTRA_DIST += %D%/inputs %D%/prepare.py %D%/seeds %D%/test_fuzz.py %D%/unguided.txt
