"""Frozen tree arrays, and the CART and CHAID growers that make them."""
