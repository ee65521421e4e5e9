daemon_sources += \
	%D%/brevity.c %D%/brevity.h \
	%D%/ensemble.c %D%/ensemble.h \
	%D%/model_config.c %D%/model_config.h \
	%D%/stats.c %D%/stats.h \
	%D%/version.c %D%/version.h
