check_PROGRAMS += %D%/check_image
TESTS += %D%/check_image
%C%_check_image_SOURCES = \
	%D%/encoders.c %D%/encoders.h \
	%D%/picture.c %D%/picture.h \
	%D%/test_faults.c \
	%D%/test_formats.c \
	%D%/test_resizing.c \
	%D%/test_webp_groups.c
%C%_check_image_LDADD = $(test_libs) $(daemon_libs)
