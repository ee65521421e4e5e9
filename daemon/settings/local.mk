daemon_sources += \
	%D%/config_file.c %D%/config_file.h \
	%D%/flags.c %D%/flags.h %D%/flag_values.c \
	%D%/model_json.c %D%/model_json.h \
	%D%/model_settings.c %D%/model_settings.h \
	%D%/ports.c %D%/ports.h \
	%D%/settings.c %D%/settings.h \
	%D%/triton_config.c %D%/triton_config.h \
	%D%/triton_flags.c %D%/triton_flags.h \
	%D%/triton_parts.h \
	%D%/triton_ports.c \
	%D%/triton_schema.c %D%/triton_schema.h \
	%D%/triton_support.c \
	%D%/triton_types.c %D%/triton_types.h \
	%D%/triton_warm_up.c
