"""Predictions for new files, from a checkpoint alone."""

from experiments.predict.predictor import Predictor
from experiments.predict.scan_labeller import PointLabels
from experiments.predict.segmenter import Segmentation
from lightning_modules.prediction_files import Prediction

__all__ = ["PointLabels", "Prediction", "Predictor", "Segmentation"]
