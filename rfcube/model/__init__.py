"""The fit, on NumPy or CuPy. Needs no library besides those and SciPy."""
