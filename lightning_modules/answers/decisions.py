"""What a trained model answers: a class or, for an accuracy or a threshold, a group that it is sure of."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from heads import Calibration, Head, Hierarchy, InputError
from heads.blocks import chunk_elements
from heads.calibration.forms import LOGITS
from heads.calibration.model_scores import Scores
from heads.calibration.paths import TIE, Among, Labels, classes_among, paths_of

EVALUATION_SCORES = 2**21
"""Scores that the head computes at a time outside training, on a CPU."""
UNSURE = "(unsure)"
"""The name of a root that the tree leaves unnamed, and of the only group of a model without a tree."""


def log_prob_chunks(head: Head, features: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The rows of ``features`` a few at a time, each chunk with its log-probabilities."""
    return ((chunk, head.log_probs(chunk)) for chunk in _chunks(head, features))


@torch.no_grad()
def largest_logits(head: Head, features: Tensor) -> Tensor:
    """Unlike the largest probability, it is low for a row that is far from every class."""
    return torch.cat([head(chunk).amax(1).float() for chunk in _chunks(head, features)])


def _chunks(head: Head, features: Tensor) -> Sequence[Tensor]:
    scores = chunk_elements(features.device, EVALUATION_SCORES)
    return features.flatten(0, -2).split(max(scores // head.num_classes, 1))


def decide(head: Head, features: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's predicted class and that class's probability, within bounded memory."""
    labels, probabilities = [], []
    for chunk, log_probs in log_prob_chunks(head, features):
        labels.append(head.predict_given(chunk, log_probs))
        probabilities.append(log_probs.gather(1, labels[-1][:, None]).exp())
    return torch.cat(labels).view(features.shape[:-1]), torch.cat(probabilities).view(features.shape[:-1])


class Answers(NamedTuple):
    """One value for each image, pixel or point.

    Attributes:
        node: The answer, an index into the nodes' names. A class's node is its label.
        probability: That of ``node``: the sum over its classes.
        label: The class that the head decides on, whatever the accuracy or threshold.
        label_probability: That of ``label``.
        uncertainty: The entropy of the classes' probabilities over its largest value, from 0 to 1.
        distance: From the origin, in the head's geometry and before its clip.
    """

    node: Tensor
    probability: Tensor
    label: Tensor
    label_probability: Tensor
    uncertainty: Tensor
    distance: Tensor


class Answering:
    """Turns a model's features ``(..., dim)`` into ``Answers`` of shape ``(...)``, within bounded memory.

    Args:
        calibration: If there is one, the probabilities are calibrated. An ``accuracy`` needs it.
        threshold: Climb from the head's class to the first node that is at least this probable.
        accuracy: Answer with the calibration, so that this share of the answers is expected to be right.
        among: Answer only with these classes or groups, and share the probability among their classes.
        protect: The classes for each of which the accuracy is to hold too.
        usual: The quantiles of the largest logit on held-out samples, against which ``novelty`` ranks.
        expects_unknown: Samples may lie outside the tree, so even a named group of all classes is "(unsure)".

    Attributes:
        names: Every node's name, the classes first.
        possible: The nodes that can be answers: the classes and, if it ``backs_off``, the forks above them.
        allowed: The labels that ``among`` leaves.
    """

    def __init__(
        self,
        head: Head,
        tree: Hierarchy,
        calibration: Calibration | None = None,
        threshold: float | None = None,
        accuracy: float | None = None,
        among: Among | None = None,
        protect: Among | None = None,
        usual: Sequence[float] = (),
        expects_unknown: bool = False,
    ) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is {threshold:g}; expected a probability from 0 to 1, like 0.9.")
        if threshold is not None and accuracy is not None:
            raise InputError("Give an accuracy or a threshold, not both: an accuracy sets its own threshold.")
        if protect is not None and accuracy is None:
            raise InputError(
                "protect keeps an accuracy for a class by itself, so it needs one, such as 0.95."
            )
        if calibration is not None and accuracy is not None:  # These refuse what they cannot promise.
            calibration.threshold(accuracy)
            protect = Labels(calibration.floors(protect, accuracy)) or None
        self.head, self.tree, self.calibration = head, tree, calibration
        self.threshold, self.accuracy, self.protect, self.usual = threshold, accuracy, protect, usual
        self.backs_off = threshold is not None or accuracy is not None
        count, self.allowed = len(tree.classes), classes_among(tree, among)
        self._excluded = ~torch.isin(torch.arange(count), torch.tensor(self.allowed))
        self.names, root = list(tree.names), tree.parents.index(-1)
        if self.names[root] == "root":
            self.names[root] = UNSURE
        if expects_unknown:
            self.names[paths_of(tree, classes_among(tree, None)).top] = UNSURE
        children = Counter(tree.parents)
        forks = [node for node in range(count, len(self.names)) if children[node] > 1]
        self.possible = [*range(count), *(forks if self.backs_off else [])]

    @torch.no_grad()
    def __call__(self, features: Tensor) -> Answers:
        chunks = [self._answer(*chunk) for chunk in log_prob_chunks(self.head, features)]
        return Answers(*(torch.cat(parts).view(features.shape[:-1]) for parts in zip(*chunks, strict=True)))

    @torch.no_grad()
    def probabilities(self, features: Tensor) -> Tensor:
        """Those of all classes, ``(..., K)``, on the CPU: a large image's would fill a GPU."""
        result = torch.empty(*features.shape[:-1], self.head.num_classes)
        rest = result.view(-1, result.shape[-1])
        for _, scores in log_prob_chunks(self.head, features[None]):
            rest[: len(scores)], rest = self._calibrated(scores).exp(), rest[len(scores) :]
        return result

    def novelty(self, features: Tensor) -> list[float | None]:
        """For each row, the share of the held-out samples with a larger largest logit, if that is known."""
        if not self.usual:
            return [None] * len(features)
        logits = largest_logits(self.head, features).cpu().numpy()
        return np.interp(logits, self.usual, np.linspace(1, 0, len(self.usual))).tolist()

    def ancestors(self, node: int) -> list[str]:
        """The named groups that hold ``node``, the widest first."""
        return [self.names[above] for above in self.tree.path(node)[:-1] if self.names[above] != UNSURE]

    def _calibrated(self, log_probs: Tensor) -> Tensor:
        if len(self.allowed) < len(self._excluded):
            log_probs = log_probs.masked_fill(self._excluded.to(log_probs.device), -math.inf).log_softmax(1)
        if self.calibration is not None:
            log_probs = (log_probs / self.calibration.temperature).log_softmax(1)
        return log_probs

    def _answer(self, features: Tensor, scores: Tensor) -> Answers:
        head, log_probs = self.head, self._calibrated(scores)
        label = head.predict_given(features, scores)
        if len(self.allowed) < len(self._excluded):
            label = label.where(~self._excluded.to(label.device)[label], log_probs.argmax(1))
        node, probs = label, log_probs.exp()
        probability = label_probability = probs.gather(1, label[:, None])[:, 0]
        if self.calibration is not None and self.accuracy is not None:
            node, probability = self.calibration.answer(
                scores, self.accuracy, predicted=label, protect=self.protect
            )
        elif self.threshold is not None:
            least, paths = (
                torch.tensor(float(self.threshold)).double().logit().item(),
                paths_of(self.tree, self.allowed),
            )
            node, probability = paths.answers(
                Scores(log_probs, LOGITS), label.cpu().numpy(), 1.0, least - TIE
            )
        uncertainty = (probs * -log_probs).nansum(1) / math.log(len(self.allowed))
        # Most features reach the clip, where they would all have one distance.
        distance = head.radius(features) * (features.norm(dim=1) / (head.clip or math.inf)).clamp_min(1)
        return Answers(node, probability, label, label_probability, uncertainty.clamp(0, 1), distance)
