"""The beam, its guides, and sums over trees."""
