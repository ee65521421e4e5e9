daemon_sources += \
	%D%/axis.c %D%/axis.h \
	%D%/decoder.h \
	%D%/exif.c %D%/exif.h \
	%D%/image.c %D%/image.h \
	%D%/jpeg.c \
	%D%/png.c \
	%D%/recipe.c \
	%D%/resizer.c %D%/resizer.h \
	%D%/signature.c %D%/signature.h \
	%D%/webp.c \
	%D%/webp_groups.c %D%/webp_groups.h
