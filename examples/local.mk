digitsdir = $(pkgdatadir)/examples/digits
dist_digits_DATA = \
	%D%/digits/README.md \
	%D%/digits/digits.inferd.json \
	%D%/digits/digits.labels.txt \
	%D%/digits/digits.onnx \
	%D%/digits/request.json \
	%D%/digits/seven.png \
	%D%/digits/train.py

examplesdir = $(pkgdatadir)/examples
dist_examples_DATA = %D%/frame_loop.c %D%/minimal.c

monitoringdir = $(pkgdatadir)/examples/monitoring
dist_monitoring_DATA = %D%/monitoring/alerts.yml %D%/monitoring/dashboard.json
EXTRA_DIST += %D%/monitoring/alerts_test.yml
