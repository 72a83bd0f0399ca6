"""The files that name the classes of masks and scans, with their values or colours."""
