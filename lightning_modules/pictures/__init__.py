"""The drawings of the dashboard and of `horolab draw`. Importing this imports matplotlib."""

from lightning_modules.pictures.gallery import PICTURES
from lightning_modules.pictures.sample import take_sample
from lightning_modules.pictures.subject import Subject

__all__ = ["PICTURES", "Subject", "take_sample"]
