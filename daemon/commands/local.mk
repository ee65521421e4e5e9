daemon_sources += \
	%D%/check.c %D%/check.h \
	%D%/check_version.c %D%/check_version.h \
	%D%/inspect.c %D%/inspect.h \
	%D%/profile.c %D%/profile.h \
	%D%/report.c %D%/report.h \
	%D%/trial_gpu.c %D%/trial_gpu.h
