"""Everything that a user can do, each written once. `Project` is the public face of it."""
