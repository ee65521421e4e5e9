engine_sources += \
	%D%/chain.c \
	%D%/flat_index.c %D%/flat_index.h \
	%D%/fold.c \
	%D%/fuse.c \
	%D%/idioms.c \
	%D%/layout.c \
	%D%/match.c %D%/match.h \
	%D%/passes.c %D%/passes.h \
	%D%/quantize.c \
	%D%/rows.c %D%/rows.h \
	%D%/simplify.c \
	%D%/token_contents.c %D%/token_contents.h \
	%D%/tokens.c %D%/tokens.h
