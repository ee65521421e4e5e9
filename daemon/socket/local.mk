daemon_sources += \
	%D%/call.c %D%/call.h \
	%D%/control.c %D%/control.h \
	%D%/images.c %D%/images.h \
	%D%/inbox.c %D%/inbox.h \
	%D%/infer.c %D%/infer.h \
	%D%/mappings.c %D%/mappings.h \
	%D%/outbox.c %D%/outbox.h \
	%D%/reader.c %D%/reader.h \
	%D%/server.c %D%/server.h \
	%D%/site.c %D%/site.h \
	%D%/waking.c %D%/waking.h
