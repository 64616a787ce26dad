"""Study files, netCDF files, and other people's trajectories."""
