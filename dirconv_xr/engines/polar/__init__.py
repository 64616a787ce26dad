"""Linear networks on spherical inputs, whose whole state is a norm and an angle."""
