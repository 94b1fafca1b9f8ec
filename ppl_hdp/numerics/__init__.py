"""Compilation, SIMD, random numbers and threads, for every layer above."""
