"""Evaluation, calibration and answers. All of it takes tensors, a head and a tree, never the task."""
