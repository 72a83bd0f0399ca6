"""Judge an encoder by k-NN, linear and low-shot evaluation, and measure its geometry."""

from typing import Any

from experiments.probing.protocols import Probing
from experiments.probing.report import format_table, save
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
    probing = Probing(checkpoint, Settings(**options), trust_code)
    data = probing.data
    kept = "target encoder" if probing.task.name == "pretrain" else "backbone"
    encoder = "an untrained encoder like that of" if probing.settings.untrained else f"the {kept} of"
    if data.sample_notice:
        print(data.sample_notice)
    print(f"Probing {encoder} {probing.checkpoint} on {data.root or 'the built-in sample'}.", flush=True)
    scores = probing.scores()
    print(format_table(scores), flush=True)
    print(f"The scores are in {save(probing, scores)}")
    if data.sample_notice:
        print(data.sample_notice)
