"""Bundles, and the versions that are deployed from them."""
