import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def photos(tmp_path):
    """Three classes of ten noisy images, which their colour tells apart."""
    rng = np.random.default_rng(0)
    for label, name in enumerate(("red", "green", "blue")):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(10):
            pixels = rng.integers(0, 150, (12, 12, 3), np.uint8) + 100 * np.eye(3, dtype=np.uint8)[label]
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{index}.bmp")
    return tmp_path / "photos"
