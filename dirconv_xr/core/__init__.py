"""What every layer needs: validation, values, angles, random streams and compilation."""
