"""Long statistical studies and timings. Run one with `python -m benchmarks.NAME`."""
