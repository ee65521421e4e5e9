engine_sources += \
	%D%/precision.h
