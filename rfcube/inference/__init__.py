"""Exponents with error bars, and tests of the predictions."""

TOLERANCE = 0.05  # the usual one, for verdicts and for whether a form holds
