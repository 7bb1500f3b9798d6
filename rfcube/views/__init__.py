"""Figures, each defined once, and the report and the explorer that show them."""
