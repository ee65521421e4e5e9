include %D%/grpc/local.mk

noinst_LIBRARIES += %D%/libprotocol.a
%C%_libprotocol_a_SOURCES = $(grpc_protocol_sources) \
	%D%/base64.c %D%/base64.h \
	%D%/byte_strings.c %D%/byte_strings.h \
	%D%/envelope.c %D%/envelope.h \
	%D%/frame.c %D%/frame.h \
	%D%/form.c %D%/form.h \
	%D%/infer_decode.c %D%/infer_encode.c %D%/infer_json.h \
	%D%/infer_parameters.c %D%/infer_parameters.h \
	%D%/infer_tensors.h \
	%D%/json_parse.c %D%/json_parse.h \
	%D%/json_string.c %D%/json_string.h \
	%D%/json_walk.c %D%/json_walk.h \
	%D%/key_text.c %D%/key_text.h \
	%D%/number_print.c %D%/number_print.h \
	%D%/number_scan.c %D%/number_scan.h \
	%D%/powers_of_ten.c %D%/powers_of_ten.h \
	%D%/predict_decode.c %D%/predict_encode.c %D%/predict_json.h \
	%D%/socket_path.c %D%/socket_path.h \
	%D%/strings_json.c %D%/strings_json.h \
	%D%/tensor_json.c %D%/tensor_json.h
nodist_%C%_libprotocol_a_SOURCES = $(grpc_generated)

protocol_libs = %D%/libprotocol.a $(JANSSON_LIBS) $(PROTOBUF_C_LIBS)
