"""The protocols, on the features of one checkpoint's backbone. In pretraining that is the target encoder."""

import hashlib
import logging
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

import lightning_modules
from datamodules.cache import cached
from datamodules.pretraining import bank_rows
from experiments.config.trust import Trust
from experiments.probing.settings import Settings
from experiments.probing.subsets import low_shot_splits
from experiments.runs.datasets import follow_groups
from experiments.runs.devices import best_precision, choose_device
from experiments.runs.features import FrozenEncoder
from experiments.runs.folder import Run
from experiments.runs.terminal import with_progress
from experiments.runs.trained import keep_unseen
from heads import Hierarchy, InputError
from heads.prototypes import deferred
from lightning_modules import Classification, Pretraining
from lightning_modules.answers.decisions import decide
from lightning_modules.checkpoints import is_whole, locate, sent_in, write_checkpoint
from lightning_modules.metrics import summarize
from lightning_modules.probes import geometry, linear
from lightning_modules.probes.knn import NEIGHBOURS, knn_predict, knn_vote
from lightning_modules.probes.linear import AsProjected, Batches, LinearProbe
from lightning_modules.probes.logistic import PENALTY, fit_logistic, logistic_predict

Score = dict[str, Any]
Scores = dict[str, Score]
BATCH_SIZE = 1024
GEOMETRY_IMAGES = 2000
"""The most images between which all distances are computed."""
SAVE_SECONDS = 60


class Probing:
    """Building it checks the checkpoint, the data, the heads and the subsets; ``scores`` does the work."""

    def __init__(self, checkpoint: str | Path, settings: Settings, trust_code: bool = False) -> None:
        self.checkpoint, self.settings = locate(checkpoint), settings
        self.run = Run.holding(self.checkpoint)
        config = self.run.config() if self.run else {}
        self.saved_data = settings.data.saved_by(self.run, trust_code) if self.run else {}
        task = lightning_modules.load(self.checkpoint, trust_code=trust_code)
        if "feature_width" in task.preprocessing:
            raise InputError(
                f"{self.checkpoint} was trained on an archive of features, and has no encoder to probe."
            )
        if not isinstance(task, Pretraining | Classification):
            raise InputError(
                f"{self.checkpoint} is a checkpoint of the task {task.name!r}, whose backbone gives no "
                "single vector for an image.\nGive a pretraining or classification run."
            )
        with Trust((sent_in(self.checkpoint),), trust_code, (settings.data.dataset or "",)).importing():
            if settings.untrained:
                with _seeded(config.get("seed_everything", settings.seed)), deferred():
                    task = type(task)(**task.hparams).eval()
            reading = dict(task.preprocessing)
            reading["draft"] = bool(reading.pop("draft_side", None))
            self.data = settings.data.open(self.saved_data, batch_size=BATCH_SIZE, **reading)
        root = settings.data.completed(self.saved_data).root
        self.is_runs_data = bool(self.run) and root == self.saved_data.get("root")
        if self.run and self.is_runs_data:
            follow_groups(self.data, self.run)
        if self.run:
            keep_unseen(self.data, self.run, [self.data.test_split])
        self.scored = self.data.unaugmented(self.data.test_split).images
        if self.scored.labels is None:
            raise InputError(f"{self.data.root} has no test labels. Leave --data.test_split out.")
        self.device = choose_device(None if settings.accelerator == "auto" else "cpu")
        self.task = task.to(self.device)
        self.data.seed = settings.seed
        self.tree = Hierarchy.from_dict(self.data.tree) if self.data.tree else None
        precision = config.get("trainer", {}).get("precision") or best_precision(settings.accelerator)
        self.encoder = FrozenEncoder(task, self.data, str(precision))
        self.splits = low_shot_splits(self.data.source, settings) if settings.runs("low_shot") else {}
        self.projected = _as_projected(task).to(self.device)
        self.neighbours = task.neighbours if isinstance(task, Pretraining) else NEIGHBOURS
        self.probes = {name: self._probe(name) for name in settings.linear_heads or settings.low_shot_heads}

    def scores(self) -> Scores:
        """A probe's row has its ``top1``, the number of ``labels`` it used and, with a tree, its ``ahc``."""
        train, val = self.data.source.train, self.scored
        rows = np.arange(len(train))
        if not any(map(self.settings.runs, ("knn", "linear", "geometry"))):
            rows = np.unique(np.concatenate([split for splits in self.splits.values() for split in splits]))
        features = self.encoder.features(train, rows.tolist()).to(self.device)
        labels = torch.as_tensor(train.labels)[rows].to(self.device)
        self.queries, self.truth = self.encoder.features(val).to(self.device), torch.as_tensor(val.labels)
        projector = self.task.target_projector if isinstance(self.task, Pretraining) else None
        if (self.settings.untrained or projector is None) and len(features) > 1:
            # No training has set these batch norms' statistics.
            update_bn([features[:: len(features) // 50_000 + 1]], projector or self.projected)

        scores = self._knn(features, labels) if self.settings.runs("knn") else {}
        if self.settings.runs("linear"):
            scores |= self._linear(features, labels)
        for name, splits in self.splits.items():
            places = with_progress(map(rows.searchsorted, splits), len(splits), f"Fitting the {name} probes")
            results = [self._low_shot(features[place], labels[place]) for place in places]
            scores |= {f"{name}/{key}": _mean([result[key] for result in results]) for key in results[0]}
        return scores | (self._geometry(features, labels) if self.settings.runs("geometry") else {})

    def _knn(self, features: Tensor, labels: Tensor) -> Scores:
        banks = {"knn": (features, labels)}
        if self.is_runs_data and "knn_bank" in self.saved_data:
            rows = bank_rows(len(labels), self.saved_data["knn_bank"], self.saved_data["split_seed"])
            if len(rows) < len(labels):
                banks["knn/run_bank"] = features[rows], labels[rows]
        return {
            name: self._score(knn_predict(*bank, self.queries, self.neighbours), len(bank[1]))
            for name, bank in banks.items()
        }

    def _linear(self, features: Tensor, labels: Tensor) -> Scores:
        """The probes' state is kept in the cache, so that the same command goes on from it."""
        settings, probes = self.settings, self.probes.values()
        size = settings.batch_size or min(math.ceil(len(labels) / 10), BATCH_SIZE)
        plain = Batches(features, labels, settings.epochs, size, settings.seed)
        weights = (tensor for probe in probes for tensor in probe.state_dict().values())
        options = settings.head_options, settings.augment, settings.lr, settings.epochs, size, settings.seed
        file, saved = _progress([list(self.probes), options, self.data.tree], [features, labels, *weights])
        if saved or settings.lr:
            rates = saved.get("rates") or [settings.lr] * len(probes)
        else:
            searching = with_progress(probes, len(probes), "Choosing learning rates")
            rates = [linear.held_out_rate(probe, plain) for probe in searching]

        done, saved_at = saved.get("done", 0), time.monotonic()
        batches, steps = (
            self._augmented(size, done) if settings.augment else (islice(plain, done, None), len(plain))
        )
        training = linear.Training(dict(zip(probes, rates, strict=True)), steps)
        if saved:
            training.load_state_dict(saved)
        for batch in with_progress(
            batches, steps - done, f"{'Resuming' if saved else 'Training'} the linear probes"
        ):
            training.learn(batch)
            if (
                training.done % (steps // settings.epochs) == 0
                and time.monotonic() - saved_at >= SAVE_SECONDS
            ):
                write_checkpoint({"rates": rates, **training.state_dict()}, file)
                saved_at = time.monotonic()
        file.unlink(missing_ok=True)
        named = zip(self.probes, rates, strict=True)
        return {f"linear/{name}": self._head_score(name, rate, len(labels)) for name, rate in named}

    def _augmented(self, batch_size: int, done: int) -> tuple[Iterator[linear.Batch], int]:
        """The batches after the whole epochs that ``done`` steps make, and the steps of all epochs."""
        self.data.batch_size = max(min(batch_size, len(self.data.source.train)), 2)
        loader = self.data.train_dataloader()
        steps = self.settings.epochs * len(loader)

        def batches() -> Iterator[linear.Batch]:
            for step in range(done, steps, len(loader)):
                self.data.load_state_dict({"step": step})  # The step decides the order.
                for batch in loader:
                    chunks = batch["image"].split(self.data.eval_batch_size)
                    yield torch.cat(list(map(self.encoder, chunks))), batch["target"].to(self.device)

        return batches(), steps

    def _low_shot(self, features: Tensor, labels: Tensor) -> Scores:
        weight = fit_logistic(features, labels, len(self.data.classes))
        scores = {"logistic": self._score(logistic_predict(weight, self.queries), len(labels))}
        settings, decay = self.settings, PENALTY / len(labels)
        batches = Batches(features, labels, settings.epochs, settings.batch_size or BATCH_SIZE, settings.seed)
        for name in settings.low_shot_heads:
            rate = settings.lr or linear.best_fitting_rate(self.probes[name], batches, decay)
            linear.train(self.probes[name], rate, batches, decay)
            scores[name] = self._head_score(name, rate, len(labels))
        return scores

    @torch.no_grad()
    def _geometry(self, features: Tensor, labels: Tensor) -> Scores:
        """The same measures of the backbone's features and of the points that the head sees."""
        task, head, seed = self.task, self.task.head, self.settings.seed
        points = (task.target_projector if isinstance(task, Pretraining) else task.embed)(self.queries)
        is_trained = isinstance(task, Classification) and not self.settings.untrained
        if is_trained and task.classes == self.data.classes:
            judged, answers = "head", decide(head, points)
        else:
            judged, answers = "knn", knn_vote(features, labels, self.queries, self.neighbours)
        predicted, confidence = (answer.cpu() for answer in answers)
        is_right = predicted == self.truth
        rows = np.random.default_rng(seed).permutation(len(points))[:GEOMETRY_IMAGES]

        def measured(distances: Tensor, metric: str, radii: Tensor) -> Score:
            return {
                "metric": metric,
                "delta": geometry.relative_delta(distances, seed),
                "tree_correlation": self.tree
                and geometry.tree_correlation(distances, self.truth[rows], self.tree),
                "mistakes_of": judged,
                "radius_auroc": geometry.auroc(radii.cpu(), is_right),
                "probability_auroc": geometry.auroc(confidence, is_right),
            }

        between = geometry.euclidean_distances(self.queries.cpu()[rows])
        of_head = measured(*geometry.head_distances(head, points.cpu()[rows]), head.radius(points))
        if head.clip is not None:
            of_head["clipped_share"] = int((points.norm(dim=1) > head.clip).sum()) / len(points)
        return {
            "geometry/backbone": measured(between, "Euclidean", self.queries.norm(dim=1)),
            "geometry/head": of_head,
        }

    def _probe(self, name: str) -> LinearProbe:
        shape = cast(int, self.encoder.backbone.width), len(self.data.classes), self.tree
        with _seeded(self.settings.seed):
            return LinearProbe(name, self.settings.head_options or {}, *shape, self.projected).to(self.device)

    def _head_score(self, name: str, rate: float, labels: int) -> Score:
        probe = self.probes[name]
        if math.isinf(probe.mean_loss(self.queries, self.truth.to(self.device))):
            raise InputError(f"The {name} probe diverged at the learning rate {rate:g}. Give a lower --lr.")
        return {**self._score(probe.predict(self.queries), labels), "lr": rate}

    def _score(self, predictions: Tensor, labels: int) -> Score:
        count = len(self.data.classes)
        matrix = (self.truth * count + predictions.cpu()).bincount(minlength=count**2).view(count, count)
        summary = summarize(matrix, self.data.classes, self.tree, dense=False)
        return {**{key: summary[key] for key in ("top1", "ahc") if key in summary}, "labels": labels}


def _as_projected(task: Pretraining | Classification) -> AsProjected:
    """A Euclidean projector's input and a classifier's features are prepared as a hyperbolic one's input."""
    if isinstance(task, Pretraining):
        return AsProjected(
            task.target_projector.norm, task.hparams["projector_clip"], task.projector_curvature
        )
    return AsProjected(nn.BatchNorm1d(cast(int, task.backbone.width), affine=False))


def _progress(options: object, tensors: list[Tensor]) -> tuple[Path, dict[str, Any]]:
    """The file of the training whose course these decide, and what an earlier attempt left in it."""
    digest = hashlib.sha256(repr(options).encode())
    for tensor in tensors:
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
    file = cached("probes", lambda folder: None) / f"{digest.hexdigest()}.pt"
    if file.is_file():
        with suppress(RuntimeError):
            if is_whole(file):
                return file, torch.load(file, map_location="cpu", weights_only=True)
        logging.getLogger("horolab").warning(f"{file} is damaged, so the linear probes start again.")
    return file, {}


def _mean(splits: list[Score]) -> Score:
    """The means over the splits, the sample standard deviation of ``top1``, and each split's own scores."""
    keys = [key for key in ("top1", "ahc", "labels") if all(split.get(key) is not None for split in splits)]
    means = {key: statistics.mean(split[key] for split in splits) for key in keys}
    spread = statistics.stdev(split["top1"] for split in splits) if len(splits) > 1 else None
    return {**means, "top1_std": spread, "splits": splits}


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
