"""A row of photos with a run's answers, from the most specific to the least. The README shows one.

python -m experiments.studies.gallery RUN FOLDER_OF_CLASS_FOLDERS PICTURE.png
"""

from collections import defaultdict
from itertools import chain, zip_longest

import numpy as np
from jsonargparse import auto_cli
from matplotlib.figure import Figure

from datamodules.images import list_images, read_image
from experiments.predict import Predictor
from lightning_modules.answers.decisions import UNSURE


def main(run: str, folder: str, output: str, accuracy: float = 0.95, count: int = 8, seed: int = 0) -> None:
    """Draw photos at random, but about equally many for each depth of answer, be it right or wrong."""
    files = list_images(folder)
    files = [files[row] for row in np.random.default_rng(seed).permutation(len(files))[:200]]
    by_depth = defaultdict(list)
    for file, answer in zip(files, Predictor(run, accuracy=accuracy)(files), strict=True):
        depth = 99 if answer.name == answer.best_class else len(answer.ancestors) - (answer.name == UNSURE)
        by_depth[depth].append((depth, file, answer))
    shown = list(filter(None, chain.from_iterable(zip_longest(*by_depth.values()))))[:count]

    figure = Figure((1.5 * count, 1.95), layout="constrained")
    for axes, (_, file, answer) in zip(figure.subplots(1, count), sorted(shown, reverse=True), strict=False):
        axes.imshow(read_image(file), interpolation="lanczos")
        axes.set_title(answer.name, fontsize=13, weight="bold", parse_math=False)
        axes.set_xlabel(f"truly {file.parent.name}", fontsize=9, color="0.35", parse_math=False)
        axes.set(xticks=[], yticks=[])
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    auto_cli(main)
