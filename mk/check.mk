# Benchmarks. BENCH names modules in bench/; the default is all of them.
.PHONY: bench
bench: all
	python3 bench/run.py $(BENCH)
