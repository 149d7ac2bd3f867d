"""Timings of the real commands against the stated baseline. See `docs/performance.md`."""
