daemon_sources += \
	%D%/admission.c \
	%D%/adoption.c \
	%D%/batch.c %D%/batch.h \
	%D%/brevity.c %D%/brevity.h \
	%D%/classification.c %D%/classification.h \
	%D%/cost.c %D%/cost.h \
	%D%/decoding.c \
	%D%/devices.c \
	%D%/dispatch.h \
	%D%/ensemble.c %D%/ensemble.h \
	%D%/gathering.c %D%/gathering.h \
	%D%/ledger.c %D%/ledger.h \
	%D%/likeness.c %D%/likeness.h \
	%D%/merge.c %D%/merge.h \
	%D%/model_config.c %D%/model_config.h \
	%D%/outcome.c \
	%D%/photo.c %D%/photo.h \
	%D%/pipeline.c \
	%D%/rehearsal.c %D%/rehearsal.h \
	%D%/request.c %D%/request.h \
	%D%/request_wire.c %D%/request_wire.h \
	%D%/runner.c \
	%D%/scheduler.c %D%/scheduler.h \
	%D%/service.c %D%/service.h \
	%D%/sharing.c %D%/sharing.h \
	%D%/shm.c %D%/shm.h \
	%D%/staging.c %D%/staging.h \
	%D%/stats.c %D%/stats.h \
	%D%/version.c %D%/version.h \
	%D%/watcher.c
