"""Exponents with error bars, and tests of the predictions."""
