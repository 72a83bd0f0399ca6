"""Judge an encoder by k-NN, linear and low-shot evaluation, and measure its geometry."""

from typing import Any

from experiments.probing.protocols import Probing
from experiments.probing.records import show_and_save
from experiments.probing.settings import Settings


def main(checkpoint: str, *, trust_code: bool = False, **options: Any) -> None:
    """Score the frozen backbone on the validation split, and save the scores in RUN/probes/.

        horolab probe runs/encoder
        horolab probe runs/encoder --data.root photos --protocols low_shot --shots [1,2,5]
        horolab probe runs/encoder --untrained

    Args:
        checkpoint: A pretraining or classification checkpoint, or the folder of its run.
        trust_code: Import the code that the run names from anywhere, also from its own folder.
    """
    show_and_save(Probing(checkpoint, Settings(**options), trust_code))
