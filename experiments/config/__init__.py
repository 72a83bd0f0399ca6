"""From recipes, files and options to one checked config."""
