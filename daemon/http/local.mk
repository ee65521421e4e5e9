daemon_sources += \
	%D%/content_coding.c %D%/content_coding.h \
	%D%/control.c %D%/control.h \
	%D%/exchange.c %D%/exchange.h \
	%D%/infer.c %D%/infer.h \
	%D%/infer_stream.c %D%/infer_stream.h \
	%D%/inference.c %D%/inference.h \
	%D%/lobby.c %D%/lobby.h \
	%D%/origin.c %D%/origin.h \
	%D%/raw_request.c %D%/raw_request.h \
	%D%/routes.c %D%/routes.h \
	%D%/server.c %D%/server.h \
	%D%/shared_memory.c %D%/shared_memory.h \
	%D%/site.c %D%/site.h \
	%D%/status.c %D%/status.h \
	%D%/tls.c %D%/tls.h \
	%D%/traffic.c %D%/traffic.h \
	%D%/waking.c %D%/waking.h
