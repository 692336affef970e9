"""Benchmarks of inferd against in-process peers. docs/measuring/benchmarks.md says how to run them."""
