"""The command, metrics, reports and benchmarks."""
