daemon_sources = \
	%D%/events.c %D%/events.h \
	%D%/manager.c %D%/manager.h \
	%D%/serve.c %D%/serve.h
# Text files to compile in: "NAME.EXT" becomes the string `embedded_NAME_EXT`.
embedded_files =

include %D%/util/local.mk
include %D%/image/local.mk
include %D%/vision/local.mk
include %D%/settings/local.mk
include %D%/scheduler/local.mk
include %D%/model/local.mk
include %D%/service/local.mk
include %D%/repository/local.mk
include %D%/net/local.mk
include %D%/monitor/local.mk
include %D%/console/local.mk
include %D%/http/local.mk
include %D%/socket/local.mk
include %D%/grpc/local.mk
include %D%/commands/local.mk

noinst_LIBRARIES += %D%/libdaemon.a
%C%_libdaemon_a_SOURCES = $(daemon_sources)
nodist_%C%_libdaemon_a_SOURCES = %D%/embedded.c

%D%/embedded.c: $(embedded_files) Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && for file in $(embedded_files); do \
		echo "const char embedded_$$(basename $$file | tr .- __)[] = {" && \
		od -An -v -to1 $(srcdir)/$$file | sed "s/ \([0-7]*\)/'\\\\\1',/g" && echo '0};' || exit; \
	done >$@.part && mv $@.part $@
CLEANFILES += %D%/embedded.c
EXTRA_DIST += $(embedded_files)

daemon_libs = %D%/libdaemon.a $(protocol_libs) $(engine_libs) $(base_libs) $(UV_LIBS) $(MHD_LIBS) \
	$(GNUTLS_LIBS) $(SYSTEMD_LIBS) $(NGHTTP2_LIBS) $(ZLIB_LIBS) $(IMAGE_LIBS)

bin_PROGRAMS += inferd
inferd_SOURCES = %D%/main.c
inferd_LDADD = $(daemon_libs)

modeldir = $(localstatedir)/lib/inferd/models
fill_in_paths = sed -e 's|@bindir[@]|$(bindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@modeldir[@]|$(modeldir)|g' -e 's|@VERSION[@]|$(VERSION)|g'

# The manuals and the config file take their flags from --help, which a cross build cannot run.
if CROSS_COMPILING
print_help = true
else
print_help = ./inferd --help
nodist_man_MANS = %D%/inferd.1 %D%/inferd.conf.5
endif
described = %D%/inferd.1 %D%/inferd.conf.5 %D%/inferd.conf
$(described): %: %.in %D%/describe_flags.awk inferd$(EXEEXT) Makefile
	$(AM_V_GEN)help=$$($(print_help)) && printf '%s\n' "$$help" | \
		$(AWK) -f $(srcdir)/%D%/describe_flags.awk - $(srcdir)/$@.in | $(fill_in_paths) >$@
noinst_DATA = %D%/inferd.conf
CLEANFILES += $(described)
EXTRA_DIST += %D%/inferd.1.in %D%/inferd.conf.5.in %D%/inferd.conf.in %D%/describe_flags.awk
