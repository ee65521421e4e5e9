vision_tests = \
	%D%/test_classify.py \
	%D%/test_detect.py \
	%D%/test_image_requests.py \
	%D%/test_recipes.py \
	%D%/test_side_files.py

TESTS += $(vision_tests)
EXTRA_DIST += $(vision_tests) %D%/compare_transformers.py tests/support/vision.py
