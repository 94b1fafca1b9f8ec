"""Measurements beside other libraries. Run each as `python -m benchmarks.NAME`."""
