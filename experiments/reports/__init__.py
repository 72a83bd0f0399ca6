"""Finished runs as tables and a plot."""

from experiments.reports.report import Report

__all__ = ["Report"]
