EXTRA_DIST += %D%/browser.py %D%/test_console.py
