grpc_protocol_units = \
	%D%/contents.c \
	%D%/headers.c \
	%D%/infer.c \
	%D%/intake.c \
	%D%/proto.c \
	%D%/scroll.c
grpc_protocol_sources = $(grpc_protocol_units) \
	%D%/contents.h %D%/headers.h %D%/infer.h %D%/intake.h %D%/proto.h %D%/scroll.h

grpc_generated = %D%/inference.pb-c.c %D%/inference.pb-c.h
BUILT_SOURCES += $(grpc_generated)
CLEANFILES += $(grpc_generated)
EXTRA_DIST += %D%/inference.proto

%D%/inference.pb-c.c: %D%/inference.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/%D%/inference.proto
%D%/inference.pb-c.h: %D%/inference.pb-c.c
	@touch -c $@

# BUILT_SOURCES does not cover a target that is made by name, as in "make inferd".
$(grpc_protocol_units:.c=.o): %D%/inference.pb-c.h
