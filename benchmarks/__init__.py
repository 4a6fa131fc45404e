"""Timings beside the peers, as ratios within one run. See docs/performance.md."""
