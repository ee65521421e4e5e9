embedded_files += \
	%D%/charts.js \
	%D%/curl.js \
	%D%/index.html \
	%D%/main.js \
	%D%/models.js \
	%D%/page.js \
	%D%/photo.js \
	%D%/style.css
