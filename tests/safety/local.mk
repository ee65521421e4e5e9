check_PROGRAMS += %D%/starve_engine %D%/starved_inferd
%C%_starve_engine_SOURCES = %D%/starve_engine.c $(fuzz_frame) tests/fuzz/model.c
%C%_starve_engine_LDADD = $(engine_libs)
%C%_starved_inferd_SOURCES = $(inferd_SOURCES) %D%/starver.c tests/support/exact_region.c
%C%_starved_inferd_LDADD = $(inferd_LDADD)

safety_tests = %D%/test_bounds.py %D%/test_lack_of_memory.py
TESTS += $(safety_tests)
EXTRA_DIST += $(safety_tests) tests/support/flow_models.py tests/support/graph_shapes.py \
	tests/support/photos.py
