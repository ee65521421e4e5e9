engine_sources += \
	%D%/bind.c \
	%D%/memory.c %D%/memory.h \
	%D%/plan.h \
	%D%/program.c %D%/program.h
