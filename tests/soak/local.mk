EXTRA_DIST += %D%/frame.py
EXTRA_DIST += %D%/run.py
EXTRA_DIST += %D%/soak_everything.py
EXTRA_DIST += %D%/soak_front_ends.py
EXTRA_DIST += %D%/soak_gpu.py
EXTRA_DIST += %D%/soak_life_cycle.py
EXTRA_DIST += %D%/soak_models.py
EXTRA_DIST += %D%/soak_overload.py
