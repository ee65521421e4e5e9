daemon_sources += \
	%D%/image.h \
	%D%/recipe.c
