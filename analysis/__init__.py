"""The experiments behind docs/results.md and docs/extensions.md. Run `python -m analysis`."""
