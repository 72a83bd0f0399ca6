"""What the packages share that is no mathematics: errors, files, tables and plug-ins."""
