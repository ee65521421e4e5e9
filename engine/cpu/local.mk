engine_sources += \
	%D%/arena.c %D%/arena.h \
	%D%/pool.c %D%/pool.h \
	%D%/run.c %D%/run.h \
	%D%/worker.c %D%/worker.h
