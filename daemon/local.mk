noinst_LIBRARIES += %D%/libdaemon.a
%C%_libdaemon_a_SOURCES = \
	%D%/admission.c \
	%D%/adoption.c \
	%D%/access.c %D%/access.h \
	%D%/activation.c %D%/activation.h \
	%D%/api_keys.c %D%/api_keys.h \
	%D%/batch.c %D%/batch.h \
	%D%/brevity.c %D%/brevity.h \
	%D%/catalog.c %D%/catalog.h \
	%D%/check.c %D%/check.h \
	%D%/config_file.c %D%/config_file.h \
	%D%/certificate.c %D%/certificate.h \
	%D%/cost.c %D%/cost.h \
	%D%/devices.c \
	%D%/dispatch.h \
	%D%/door.h \
	%D%/events.c %D%/events.h \
	%D%/footprint.c %D%/footprint.h \
	%D%/gathering.c %D%/gathering.h \
	%D%/host.c %D%/host.h \
	%D%/http/control.c %D%/http/control.h \
	%D%/http/exchange.c %D%/http/exchange.h \
	%D%/http/infer.c %D%/http/infer.h \
	%D%/http/infer_stream.c %D%/http/infer_stream.h \
	%D%/http/inference.c %D%/http/inference.h \
	%D%/http/lobby.c %D%/http/lobby.h \
	%D%/http/origin.c %D%/http/origin.h \
	%D%/http/routes.c %D%/http/routes.h \
	%D%/http/server.c %D%/http/server.h \
	%D%/http/site.c %D%/http/site.h \
	%D%/http/status.c %D%/http/status.h \
	%D%/http/tls.c %D%/http/tls.h \
	%D%/http/traffic.c %D%/http/traffic.h \
	%D%/http/waking.c %D%/http/waking.h \
	%D%/inspect.c %D%/inspect.h \
	%D%/json_file.c %D%/json_file.h \
	%D%/json_text.h \
	%D%/ledger.c %D%/ledger.h \
	%D%/likeness.c %D%/likeness.h \
	%D%/linger.c %D%/linger.h \
	%D%/listener.c %D%/listener.h \
	%D%/log.c %D%/log.h \
	%D%/log_queue.c %D%/log_queue.h \
	%D%/loop.c %D%/loop.h \
	%D%/manager.c %D%/manager.h \
	%D%/merge.c %D%/merge.h \
	%D%/metrics.c %D%/metrics.h \
	%D%/metrics_models.c %D%/metrics_models.h \
	%D%/metrics_text.c %D%/metrics_text.h \
	%D%/model_json.c %D%/model_json.h \
	%D%/model_settings.c %D%/model_settings.h \
	%D%/model_source.c %D%/model_source.h \
	%D%/outcome.c \
	%D%/pace.c %D%/pace.h \
	%D%/peer_name.c %D%/peer_name.h \
	%D%/profile.c %D%/profile.h \
	%D%/refusals.c %D%/refusals.h \
	%D%/quantity.c %D%/quantity.h \
	%D%/rehearsal.c %D%/rehearsal.h \
	%D%/report.c %D%/report.h \
	%D%/repository.h \
	%D%/repository/clock.c \
	%D%/repository/entry.c \
	%D%/repository/life.c \
	%D%/repository/load.c \
	%D%/repository/reload.c \
	%D%/repository/room.c \
	%D%/repository/state.h \
	%D%/repository/survey.c \
	%D%/request.c %D%/request.h \
	%D%/runner.c \
	%D%/sample.c %D%/sample.h \
	%D%/scheduler.c %D%/scheduler.h \
	%D%/serve.c %D%/serve.h \
	%D%/service.c %D%/service.h \
	%D%/settings.c %D%/settings.h \
	%D%/sharing.c %D%/sharing.h \
	%D%/socket/call.c %D%/socket/call.h \
	%D%/socket/control.c %D%/socket/control.h \
	%D%/socket/inbox.c %D%/socket/inbox.h \
	%D%/socket/infer.c %D%/socket/infer.h \
	%D%/socket/mappings.c %D%/socket/mappings.h \
	%D%/socket/outbox.c %D%/socket/outbox.h \
	%D%/socket/reader.c %D%/socket/reader.h \
	%D%/socket/server.c %D%/socket/server.h \
	%D%/socket/site.c %D%/socket/site.h \
	%D%/socket/waking.c %D%/socket/waking.h \
	%D%/socket_file.c %D%/socket_file.h \
	%D%/spelling.c %D%/spelling.h \
	%D%/staging.c %D%/staging.h \
	%D%/stats.c %D%/stats.h \
	%D%/stats_json.c %D%/stats_json.h \
	%D%/stream.c %D%/stream.h \
	%D%/task.c %D%/task.h \
	%D%/text_file.c %D%/text_file.h \
	%D%/text_list.c %D%/text_list.h \
	%D%/trial_gpu.c %D%/trial_gpu.h \
	%D%/version.c %D%/version.h \
	%D%/watcher.c

daemon_libs = %D%/libdaemon.a $(protocol_libs) $(engine_libs) $(base_libs) $(UV_LIBS) $(MHD_LIBS) \
	$(GNUTLS_LIBS) $(SYSTEMD_LIBS)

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
EXTRA_DIST += docs/http-api.md docs/serving.md
