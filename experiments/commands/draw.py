"""Draw runs side by side, or a label tree, as PDF, SVG or PNG."""

from pathlib import Path
from typing import Literal

from experiments.config.options import listed
from experiments.drawing import draw


def main(
    sources: list[str],
    *,
    only: str | list[str] | None = None,
    format: Literal["pdf", "svg", "png"] = "pdf",
    output: str = "figures",
    titles: list[str] | None = None,
    data: str | None = None,
    dpi: int = 200,
    device: str | None = None,
    trust_code: bool = False,
) -> None:
    """Write one file per picture, with a panel for each run. The runs' folders stay as they are.

        horolab draw runs/euclidean runs/horosphere --titles '[Linear, Ours]'
        horolab draw runs/horosphere --only disk --format png
        horolab draw cub200

    Args:
        sources: Run folders or checkpoints; or label trees, as built-in names or files.
        only: One of disk, thumbnails, regions, distances, confusion, answers, predictions, views, nearest,
            history, norms and tree, or several as '[disk, tree]'. By default all that the runs have.
        format: In PDF and SVG, lines are vectors and text stays text.
        output: The folder for the files.
        titles: One for each source, as '[First, Second]'. By default its head and dim.
        data: The dataset's folder, if it is no longer where the runs read it.
        dpi: The resolution of PNG files.
        device: By default a CUDA device if there is one, else the CPU.
        trust_code: Import any code that the runs name, also from their own folders.
    """
    names = None if only is None else listed(only)
    for file in draw(
        sources, Path(output).expanduser(), names, format, titles, data, dpi, device, trust_code
    ):
        print(file, flush=True)
