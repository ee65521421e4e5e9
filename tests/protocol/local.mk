check_PROGRAMS += %D%/check_protocol
TESTS += %D%/check_protocol
%C%_check_protocol_SOURCES = %D%/test_frame.c %D%/test_infer_json.c %D%/test_numbers.c \
	%D%/test_predict_json.c %D%/test_socket_path.c
%C%_check_protocol_LDADD = $(test_libs) $(protocol_libs) $(base_libs)
