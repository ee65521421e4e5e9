check_PROGRAMS += %D%/check_daemon
%C%_check_daemon_LDADD = $(test_libs) $(daemon_libs)
%C%_check_daemon_SOURCES = tests/support/graph_text.c tests/support/graph_text.h \
	%D%/vision/test_loading.c %D%/vision/test_numbers.c \
	%D%/test_compression.c \
	%D%/test_host.c \
	%D%/test_landing.c \
	%D%/test_linger.c \
	%D%/test_pace.c \
	%D%/test_routes.c \
	%D%/test_scheduler.c \
	%D%/test_service.c \
	%D%/test_sharing.c \
	%D%/test_task.c \
	%D%/test_trial.c \
	%D%/test_triton_config.c

daemon_tests = \
	%D%/test_access.py \
	%D%/test_batching.py \
	%D%/test_command.py \
	%D%/test_config_pbtxt.py \
	%D%/test_configuration.py \
	%D%/test_devices.py \
	%D%/test_ensemble_members.py \
	%D%/test_ensembles.py \
	%D%/test_eviction.py \
	%D%/test_extensions.py \
	%D%/test_gpu_module.py \
	%D%/test_grpc.py \
	%D%/test_grpc_limits.py \
	%D%/test_installed_files.py \
	%D%/test_life_cycle.py \
	%D%/test_limits.py \
	%D%/test_log.py \
	%D%/test_machine.py \
	%D%/test_metrics.py \
	%D%/test_padding.py \
	%D%/test_polling.py \
	%D%/test_predict.py \
	%D%/test_queues.py \
	%D%/test_reports.py \
	%D%/test_repository.py \
	%D%/test_requests.py \
	%D%/test_service_manager.py \
	%D%/test_shared_memory.py \
	%D%/test_slow_clients.py \
	%D%/test_socket.py \
	%D%/test_socket_images.py \
	%D%/test_starvation.py \
	%D%/test_streams.py \
	%D%/test_system_shm.py \
	%D%/test_tls.py \
	%D%/test_triton_flags.py

TESTS += %D%/check_daemon $(daemon_tests)
EXTRA_DIST += $(daemon_tests) tests/support/frames.py tests/support/observing.py \
	tests/support/serving.py tests/support/socket_serving.py tests/support/workloads.py tests/support/gpu_serving.py
EXTRA_DIST += tests/support/grpc_client.py tests/support/grpc_serving.py tests/support/http2.py
EXTRA_DIST += tests/support/certificates.py tests/support/ensembles.py tests/support/repository.py
