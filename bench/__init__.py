"""Benchmarks of inferd against in-process peers. docs/benchmarks.md says how to run them."""
