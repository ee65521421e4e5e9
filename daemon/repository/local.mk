daemon_sources += \
	%D%/catalog.c %D%/catalog.h \
	%D%/clock.c \
	%D%/entry.c \
	%D%/footprint.c %D%/footprint.h \
	%D%/landing.c %D%/landing.h \
	%D%/life.c \
	%D%/load.c \
	%D%/members.c \
	%D%/model_source.c %D%/model_source.h \
	%D%/reload.c \
	%D%/repository.h \
	%D%/room.c \
	%D%/state.h \
	%D%/survey.c
