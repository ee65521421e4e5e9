daemon_sources += \
	%D%/classify.c %D%/classify.h \
	%D%/detect.c %D%/detect.h \
	%D%/findings.c %D%/findings.h \
	%D%/head.c %D%/head.h \
	%D%/hugging_face.c %D%/hugging_face.h \
	%D%/intake.c %D%/intake.h \
	%D%/labels.c %D%/labels.h \
	%D%/numbers.h \
	%D%/reading.c %D%/reading.h \
	%D%/side_files.c %D%/side_files.h \
	%D%/tflite_notes.c %D%/tflite_notes.h \
	%D%/ultralytics.c %D%/ultralytics.h \
	%D%/vision.c %D%/vision.h \
	%D%/wishes.c %D%/wishes.h \
	%D%/wishes_json.c %D%/wishes_json.h \
	%D%/zip.c %D%/zip.h
