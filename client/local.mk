lib_LTLIBRARIES = %D%/libinferd.la
include_HEADERS = %D%/inferd.h
%C%_libinferd_la_SOURCES = \
	base/dtype.c base/error.c base/tensor.c protocol/frame.c protocol/socket_path.c \
	%D%/lib/address.c %D%/lib/address.h \
	%D%/lib/call.c %D%/lib/call.h \
	%D%/lib/client.c \
	%D%/lib/connection.c %D%/lib/connection.h \
	%D%/lib/control.c \
	%D%/lib/handles.h \
	%D%/lib/inbox.c %D%/lib/inbox.h \
	%D%/lib/names.c \
	%D%/lib/outbox.c %D%/lib/outbox.h \
	%D%/lib/region.c \
	%D%/lib/reply.c %D%/lib/reply.h \
	%D%/lib/request.c %D%/lib/request.h \
	%D%/lib/watch.c %D%/lib/watch.h
%C%_libinferd_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition
%C%_libinferd_la_LDFLAGS = -version-info 3:0:2 -Wl,--version-script=$(srcdir)/%D%/libinferd.map
EXTRA_%C%_libinferd_la_DEPENDENCIES = %D%/libinferd.map

# A version script does nothing for a static library. So that one is installed as a single object,
# in which only the public names stay global.
install-exec-hook:
	@archive='$(DESTDIR)$(libdir)/libinferd.a'; test ! -f "$$archive" || { \
		object='$(DESTDIR)$(libdir)/libinferd.o' && \
		$(CC) $(CFLAGS) -r -nostdlib -o "$$object" -Wl,--whole-archive "$$archive" && \
		$(OBJCOPY) --wildcard --keep-global-symbol='inferd_*' "$$object" && \
		rm "$$archive" && $(AR) crs "$$archive" "$$object" && rm "$$object"; }

pkgconfigdir = $(libdir)/pkgconfig
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(pkgconfigdir)'
	sed -e 's|@prefix[@]|$(prefix)|' -e 's|@libdir[@]|$(libdir)|' \
		-e 's|@includedir[@]|$(includedir)|' -e 's|@VERSION[@]|$(VERSION)|' \
		$(srcdir)/%D%/inferd.pc.in >'$(DESTDIR)$(pkgconfigdir)/inferd.pc'
	chmod 644 '$(DESTDIR)$(pkgconfigdir)/inferd.pc'
uninstall-local:
	rm -f '$(DESTDIR)$(pkgconfigdir)/inferd.pc'

# Programs of this tree take the library statically, so that they run before it is installed.
client_libs = %D%/libinferd.la
client_ldflags = -static

noinst_LIBRARIES += %D%/libctl.a
%C%_libctl_a_SOURCES = \
	%D%/ctl/bench.c \
	%D%/ctl/command.c %D%/ctl/command.h \
	%D%/ctl/findings.c %D%/ctl/findings.h \
	%D%/ctl/histogram.c %D%/ctl/histogram.h \
	%D%/ctl/images.c \
	%D%/ctl/infer.c \
	%D%/ctl/inputs.c %D%/ctl/inputs.h \
	%D%/ctl/key.c \
	%D%/ctl/models.c \
	%D%/ctl/npy.c %D%/ctl/npy.h \
	%D%/ctl/npy_header.c %D%/ctl/npy_header.h \
	%D%/ctl/progress.c %D%/ctl/progress.h \
	%D%/ctl/status.c \
	%D%/ctl/table.c %D%/ctl/table.h

ctl_libs = %D%/libctl.a $(client_libs) $(protocol_libs) $(base_libs)

bin_PROGRAMS += inferctl
inferctl_SOURCES = %D%/ctl/main.c
inferctl_LDADD = $(ctl_libs)
inferctl_LDFLAGS = $(client_ldflags)

dist_man_MANS = %D%/inferctl.1 %D%/libinferd.3

completionsdir = $(datadir)/bash-completion/completions
dist_completions_DATA = %D%/inferctl.bash

EXTRA_DIST += %D%/inferd.pc.in %D%/libinferd.map
