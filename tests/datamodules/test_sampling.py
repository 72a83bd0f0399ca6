from collections import Counter

import lightning
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from datamodules import ClassificationData
from datamodules.encoded import EncodedData
from datamodules.rows import cached_rows
from datamodules.sampling import Seeded, TrainingOrder
from heads import InputError
from tests.layouts import class_folders


def draws(size, batch, step=0, **options):
    return list(TrainingOrder(size, batch, steps_done=lambda: step, **options))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 40), st.integers(1, 4), st.integers(1, 4), st.integers(0, 30))
def test_ranks_share_the_batches_of_one_process(size, per_rank, world_size, step):
    batch = per_rank * world_size
    alone = draws(size, batch, step)
    shares = [draws(size, batch, step, rank=rank, world_size=world_size) for rank in range(world_size)]
    for number in range(len(alone) // batch):
        joined = [draw for share in shares for draw in share[number * per_rank : (number + 1) * per_rank]]
        assert sorted(joined) == sorted(alone[number * batch : (number + 1) * batch])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 40), st.integers(1, 9), st.integers(0, 20))
def test_a_resumed_stream_goes_on_where_it_stopped(size, batch, step):
    whole = draws(size, batch, epoch_size=batch * 100)
    resumed = draws(size, batch, step)
    assert resumed == whole[step * batch :][: len(resumed)]


def test_each_pass_has_every_sample_once_in_a_new_order():
    stream = [index for index, _ in draws(10, 5, epoch_size=30)]
    assert Counter(stream[:10]) == Counter(stream[10:20]) == Counter(range(10))
    assert stream[:10] != stream[10:20]
    assert draws(10, 5, seed=1) != draws(10, 5, seed=2)


def test_a_draws_seed_fixes_its_augmentation_and_nothing_else():
    class Noise(torch.utils.data.Dataset):
        def __getitem__(self, index):
            return float(torch.rand(()))

    before, dataset = torch.get_rng_state(), Seeded(Noise())
    assert dataset[0, 7] == dataset[0, 7] != dataset[0, 8]
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("epoch_size", "least", "steps"), [(None, None, 3), (None, 2, 3), (None, 7, 7), (40, 7, 8)]
)
def test_an_epoch_has_the_least_number_of_steps(tmp_path, epoch_size, least, steps):
    sizes = {"batch_size": 5, "epoch_size": epoch_size, "least_epoch_steps": least}
    data = ClassificationData(root=class_folders(tmp_path), **sizes)
    encoded = EncodedData(
        data,
        lambda images: cached_rows(
            "zeros", images.digests(range(len(images))), lambda new: [np.zeros((len(new), 2))]
        ),
    )
    assert len(data.train_dataloader()) == len(encoded.train_dataloader()) == steps


def test_a_batch_that_does_not_divide_is_refused_with_the_nearest():
    data = ClassificationData(batch_size=128)
    data.trainer = lightning.Trainer(accelerator="cpu", accumulate_grad_batches=3, logger=False)
    with pytest.raises(InputError, match="Use 126 or 129"):
        data.train_dataloader()


def test_class_weights():
    data = ClassificationData(class_weights="inverse")
    data.label_counts = lambda: torch.tensor([30, 10, 0])
    assert data.loss_weights == pytest.approx([2 / 3, 2, 0])
    assert ClassificationData(class_weights={"trouser": 3.0}).loss_weights[:3] == [1, 3, 1]
    with pytest.raises(InputError, match="Did you mean 'trouser'"):
        _ = ClassificationData(class_weights={"trousers": 3.0}).loss_weights
