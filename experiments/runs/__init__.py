"""A run: its folder, the plan for it, and its training."""
