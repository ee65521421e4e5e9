daemon_sources += \
	%D%/cost.c %D%/cost.h \
	%D%/gathering.c %D%/gathering.h \
	%D%/ledger.c %D%/ledger.h \
	%D%/scheduler.c %D%/scheduler.h \
	%D%/sharing.c %D%/sharing.h
