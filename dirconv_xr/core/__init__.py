"""What every layer needs: validation, values, angles, random streams and compilation."""

import time

# No module with numerics in it is read before this moment.
IMPORTED_AT = time.time()
