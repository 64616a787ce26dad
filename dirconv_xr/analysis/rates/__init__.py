"""How fast single runs converge: fits, slopes, arrival and predictions."""
