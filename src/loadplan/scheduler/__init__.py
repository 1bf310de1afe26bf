"""When to start runs, and whom to tell about them."""
