daemon_sources += \
	%D%/metrics.c %D%/metrics.h \
	%D%/metrics_models.c %D%/metrics_models.h \
	%D%/metrics_text.c %D%/metrics_text.h \
	%D%/stats_json.c %D%/stats_json.h
