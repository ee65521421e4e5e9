daemon_sources += \
	%D%/check.c %D%/check.h \
	%D%/inspect.c %D%/inspect.h \
	%D%/profile.c %D%/profile.h \
	%D%/report.c %D%/report.h \
	%D%/trial_gpu.c %D%/trial_gpu.h
