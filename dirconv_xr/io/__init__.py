"""Files: netCDF results, their merging, and study files."""
