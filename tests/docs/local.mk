TESTS += %D%/test_manual.py
EXTRA_DIST += %D%/test_manual.py
