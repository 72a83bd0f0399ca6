"""What ``horolab bench`` measures, and the studies behind the manual's results."""
