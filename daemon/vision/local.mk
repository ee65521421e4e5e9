daemon_sources += \
	%D%/findings.c %D%/findings.h \
	%D%/labels.c %D%/labels.h
