daemon_sources += \
	%D%/bytes.h \
	%D%/compression.c %D%/compression.h \
	%D%/host.c %D%/host.h \
	%D%/json_file.c %D%/json_file.h \
	%D%/json_text.h \
	%D%/log.c %D%/log.h \
	%D%/log_queue.c %D%/log_queue.h \
	%D%/message_writer.c %D%/message_writer.h \
	%D%/port_map.c %D%/port_map.h \
	%D%/proto_json.c %D%/proto_json.h \
	%D%/proto_schema.c %D%/proto_schema.h \
	%D%/proto_text.c %D%/proto_text.h \
	%D%/proto_tree.c %D%/proto_tree.h \
	%D%/quantity.c %D%/quantity.h \
	%D%/refusals.c %D%/refusals.h \
	%D%/sample.c %D%/sample.h \
	%D%/spelling.c %D%/spelling.h \
	%D%/task.c %D%/task.h \
	%D%/text_file.c %D%/text_file.h \
	%D%/text_list.c %D%/text_list.h
