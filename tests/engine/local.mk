# Apart from the rest, so that "make check-threads" need not build them.
check_PROGRAMS += %D%/check_pool
TESTS += %D%/check_pool
%C%_check_pool_LDADD = $(test_libs) $(engine_libs)
%C%_check_pool_SOURCES = %D%/test_pool_threads.c

check_PROGRAMS += %D%/check_engine
TESTS += %D%/check_engine
%C%_check_engine_LDADD = $(test_libs) $(engine_libs)
%C%_check_engine_SOURCES = tests/support/graph_text.c tests/support/graph_text.h \
	%D%/conv_case.c %D%/conv_case.h \
	%D%/op_case.c %D%/op_case.h \
	%D%/test_chain.c \
	%D%/test_conv.c \
	%D%/test_elementwise.c \
	%D%/test_idioms.c \
	%D%/test_indexing.c \
	%D%/test_matmul.c \
	%D%/test_movement.c \
	%D%/test_op_traits.c \
	%D%/test_passes.c \
	%D%/test_plan.c \
	%D%/test_pooling.c \
	%D%/test_qconv.c \
	%D%/test_quantize.c \
	%D%/test_reduce.c \
	%D%/test_routine.c \
	%D%/test_rows.c \
	%D%/test_sequence_topk.c \
	%D%/test_tokens.c \
	%D%/test_views.c

onnx_tests = %D%/test_onnx_dynamic.py %D%/test_onnx_files.py %D%/test_onnx_operators.py
onnx_tests += %D%/test_onnx_control.py
onnx_tests += %D%/test_onnx_indexing.py
onnx_tests += %D%/test_onnx_rare_forms.py %D%/test_onnx_refusals.py
onnx_tests += %D%/test_onnx_types.py
onnx_tests += %D%/test_onnx_sequences.py %D%/test_onnx_transformers.py
onnx_tests += %D%/test_onnx_spatial.py
TESTS += $(onnx_tests)
EXTRA_DIST += tests/support/suppression.py
EXTRA_DIST += $(onnx_tests)

TESTS += %D%/test_operator_page.py
EXTRA_DIST += %D%/test_operator_page.py

tflite_tests = \
	%D%/test_tflite_files.py \
	%D%/test_tflite_indexing.py \
	%D%/test_tflite_hybrid.py \
	%D%/test_tflite_integer_lstm.py \
	%D%/test_tflite_integers.py \
	%D%/test_tflite_layers.py \
	%D%/test_tflite_operators.py \
	%D%/test_tflite_recurrent.py \
	%D%/test_tflite_refusals.py \
	%D%/test_tflite_spatial.py \
	%D%/test_tflite_subgraphs.py
TESTS += $(tflite_tests)
EXTRA_DIST += $(tflite_tests) tests/support/tflite_case.py tests/support/tflite_writer.py

check_PROGRAMS += %D%/compare_plain
%C%_compare_plain_SOURCES = %D%/compare_plain.c
%C%_compare_plain_LDADD = $(engine_libs)
TESTS += %D%/test_random_graphs.py
EXTRA_DIST += %D%/test_random_graphs.py %D%/compare_peers.py \
	tests/support/random_onnx.py tests/support/random_tflite.py

if HAVE_CUDA_EMULATOR
check_PROGRAMS += %D%/check_gpu
TESTS += %D%/check_gpu
endif
%C%_check_gpu_LDADD = $(test_libs) $(engine_libs)
%C%_check_gpu_SOURCES = tests/support/graph_text.c tests/support/graph_text.h \
	tests/support/gpu.c tests/support/gpu.h \
	%D%/test_gpu_placement.c \
	%D%/test_gpu_runs.c
