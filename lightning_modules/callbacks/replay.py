"""A CIFAR ResNet's passes as CUDA graphs: launching its kernels takes four times as long as running them."""

from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor, nn

from lightning_modules.backbones.catalog import CifarResNet
from lightning_modules.classification import Classification


class Replay(Callback):
    """Records the backbone at the first step, and from then on replays it in training.

    A recording runs no hook and follows no change of the model, so this suits no callback of a user's.
    """

    def on_train_batch_start(self, trainer: Trainer, task: Any, batch: Any, index: int) -> None:
        if "forward" not in vars(task.backbone) and suits(trainer, task):
            task.backbone.forward = Recording(task.backbone, batch["image"])

    def teardown(self, trainer: Trainer, task: Any, stage: str) -> None:
        if isinstance(task.backbone.forward, Recording):
            del task.backbone.forward


def suits(trainer: Trainer, task: Any) -> bool:
    """Whether each step is one plain pass through a network that draws no random numbers."""
    return (
        (task.device.type, trainer.world_size, trainer.precision) == ("cuda", 1, "32-true")
        and type(task) is Classification
        and type(getattr(task.backbone, "network", None)) is CifarResNet
        and all(weight.requires_grad for weight in task.backbone.parameters())
        and not task.compiled
    )


class Recording:
    """Stands in for ``module.forward``. Each result must be differentiated before the next call.

    ``torch.cuda.make_graphed_callables`` would fail when a loader's thread pins memory meanwhile, and would
    give wrong sums of gradients over several batches.
    """

    def __init__(self, module: nn.Module, example: Tensor) -> None:
        self.module, self.eager, self.weights = module, module.forward, tuple(module.parameters())
        self.inputs = example.clone()
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # These share the weights' memory, but not their place in autograd, which is tied to another stream.
        aliases = {name: weight.detach().requires_grad_() for name, weight in module.named_parameters()}
        leaves, stream = list(aliases.values()), torch.cuda.Stream(example.device)
        options: dict[str, Any] = {"stream": stream, "capture_error_mode": "thread_local"}

        # cuDNN cannot start up in a recording. The rehearsal leaves batch norm's statistics alone.
        spare = {name: buffer.clone() for name, buffer in module.named_buffers()}
        torch.cuda.synchronize(example.device)
        with torch.cuda.stream(stream):
            torch.autograd.grad(
                torch.func.functional_call(module, aliases | spare, self.inputs).sum(), leaves
            )

        with torch.cuda.graph(self.forward, **options):
            outputs = torch.func.functional_call(module, aliases, self.inputs)
        self.outputs, self.pull = outputs.detach(), torch.empty_like(outputs)
        with torch.cuda.graph(self.backward, pool=self.forward.pool(), **options):
            gradients = torch.autograd.grad(outputs, leaves, self.pull)
            self.gradient = torch.cat([gradient.flatten() for gradient in gradients])

    def __call__(self, inputs: Tensor) -> Tensor:
        is_recorded = self.module.training and inputs.shape == self.inputs.shape
        return _Replayed.apply(self, inputs, *self.weights) if is_recorded else self.eager(inputs)


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: Recording, inputs: Tensor, *weights: Tensor) -> Tensor:
        ctx.recording = recording
        recording.inputs.copy_(inputs)
        recording.forward.replay()
        return recording.outputs.clone()

    @staticmethod
    def backward(ctx: Any, pull: Tensor) -> tuple[Tensor | None, ...]:
        recording, weights = ctx.recording, ctx.recording.weights
        recording.pull.copy_(pull)
        recording.backward.replay()
        parts = recording.gradient.clone().split([weight.numel() for weight in weights])
        return None, None, *map(Tensor.view_as, parts, weights)
