grpc_units = \
	%D%/answer.c \
	%D%/channel.c \
	%D%/control.c \
	%D%/heading.c \
	%D%/infer.c \
	%D%/job.c \
	%D%/methods.c \
	%D%/rpc.c \
	%D%/server.c \
	%D%/session.c \
	%D%/site.c \
	%D%/status.c
daemon_sources += $(grpc_units) \
	%D%/answer.h %D%/channel.h %D%/control.h %D%/heading.h %D%/infer.h %D%/job.h %D%/methods.h \
	%D%/peer.h %D%/rpc.h %D%/server.h %D%/session.h %D%/site.h %D%/status.h

$(grpc_units:.c=.o): protocol/grpc/inference.pb-c.h
