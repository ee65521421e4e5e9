daemon_sources += \
	%D%/build.c %D%/build.h \
	%D%/catalog.c %D%/catalog.h \
	%D%/entry.c \
	%D%/footprint.c %D%/footprint.h \
	%D%/landing.c %D%/landing.h \
	%D%/life.c \
	%D%/listing.c %D%/listing.h \
	%D%/load.c \
	%D%/members.c \
	%D%/model_source.c %D%/model_source.h \
	%D%/path.c %D%/path.h \
	%D%/reload.c \
	%D%/repository.h \
	%D%/room.c \
	%D%/state.h \
	%D%/survey.c \
	%D%/timer.c
