daemon_sources += \
	%D%/admission.c \
	%D%/adoption.c \
	%D%/batch.c %D%/batch.h \
	%D%/classification.c %D%/classification.h \
	%D%/decoding.c \
	%D%/devices.c \
	%D%/dispatch.h \
	%D%/likeness.c %D%/likeness.h \
	%D%/merge.c %D%/merge.h \
	%D%/outcome.c \
	%D%/photo.c %D%/photo.h \
	%D%/photo_work.c %D%/photo_work.h \
	%D%/pipeline.c \
	%D%/rehearsal.c %D%/rehearsal.h \
	%D%/request.c %D%/request.h \
	%D%/request_course.c %D%/request_course.h \
	%D%/request_wire.c %D%/request_wire.h \
	%D%/runner.c \
	%D%/service.c %D%/service.h \
	%D%/shm.c %D%/shm.h \
	%D%/staging.c %D%/staging.h \
	%D%/watcher.c
