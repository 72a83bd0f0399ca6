import numpy as np
import pytest
import torch
from matplotlib.image import AxesImage
from scipy import ndimage

from lightning_modules.pictures.plane import Plane


@pytest.mark.parametrize(("head", "dim"), [("ideal", 2), ("horosphere", 16), ("euclidean", 2), ("cosine", 1)])
def test_each_thumbnail_is_whole_and_lies_at_its_place_or_under_its_prototypes_name(
    head, dim, subject_of, artists
):
    subject = subject_of(head, dim)
    sample, rows = subject.sample, np.arange(400)
    shades = np.stack([rows // 20, rows % 20, 0 * rows], 1).astype(np.uint8)
    sample.thumbnails = np.tile(shades[:, None, None], (1, 5, 5, 1))
    (image,) = artists("thumbnails", subject, AxesImage)
    pixels, reach = np.asarray(image.get_array())[::-1].astype(int), image.get_extent()[1]
    with torch.no_grad():
        places = Plane(subject).place(sample.features)
    owners = [subject.task.classes[label] for label in subject.head.predict(sample.features)]
    names = {text.get_text(): np.array(text.get_position()) for text in image.axes.texts}
    assert names.keys() == set(owners)

    regions, count = ndimage.label((pixels[..., 3] > 0) & (pixels[..., :3] < 20).all(-1))
    assert count > 15 and len(set(np.bincount(regions.ravel())[1:])) == 1
    for y, x in ndimage.find_objects(regions):
        row = pixels[y.start, x.start, :2] @ [20, 1]
        centre = reach * (np.array([x.start + x.stop, y.start + y.stop]) / len(pixels) - 1)
        if not np.allclose(centre, places[row], atol=0.005 * reach):
            assert np.linalg.norm(centre) > image.axes.get_xlim()[1]
            assert (
                max(names, key=lambda name: centre @ names[name] / np.linalg.norm(names[name])) == owners[row]
            )
