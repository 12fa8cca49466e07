"""Experimental items, as researchers type and keep them."""
