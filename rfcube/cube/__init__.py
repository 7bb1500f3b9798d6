"""From a study file to a filled Zarr cube, and from the cube to xarray."""
