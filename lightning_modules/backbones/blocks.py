"""A network cut below its last blocks, so that what enters them can be computed once."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """The blocks of a plain ViT or a ResNet, each of which reads only the one before. Others have none."""
    if isinstance(network, VisionTransformer):
        return list(network.blocks)
    is_resnet = isinstance(network, ResNet | nn.Sequential)
    return [m for m in network.modules() if isinstance(m, BasicBlock | Bottleneck)] if is_resnet else []


class Top:
    """The last ``count`` blocks of a network, and all that follows them. The network keeps their weights."""

    def __init__(self, network: Any, count: int) -> None:
        blocks = blocks_of(network)
        self.network, self.blocks = network, blocks[len(blocks) - count :]
        self.layers = nn.Sequential(*self.blocks)
        if isinstance(network, VisionTransformer):
            self.layers.append(network.norm)
            skip_unread_tokens(network)
        elif isinstance(network, nn.Sequential):
            self.layers.extend(list(network)[list(network).index(blocks[-1]) + 1 :])

    def __call__(self, entering: Tensor) -> Tensor:
        """The network's output, from what ``entering`` gives."""
        leaving = self.layers(entering)
        return leaving if isinstance(self.network, nn.Sequential) else self.network.forward_head(leaving)

    def entering(self, images: Tensor) -> Tensor:
        """The tokens or the feature map that the first of these blocks reads."""
        found = []

        def stop(block: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            found.append(inputs[0])
            raise _Reached

        with self.blocks[0].register_forward_pre_hook(stop), suppress(_Reached):
            self.network(images)
        return found[0]

    def tensors(self) -> Iterator[Tensor]:
        """The weights and statistics that change when these layers train."""
        yield from self.layers.parameters()
        yield from self.layers.buffers()


class _Reached(Exception):
    pass


def skip_unread_tokens(vit: Any) -> None:
    """Spare the last block's MLP the patch tokens, if the ViT's output is its class token."""
    if type(last := vit.blocks[-1]) is Block and vit.global_pool == "token":
        last.__class__, last.kept_tokens = _LastBlock, vit.num_prefix_tokens


class _LastBlock(Block):
    kept_tokens: int

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        attended = self.attn(self.norm1(x), *args, **kwargs)[:, : self.kept_tokens]
        x = x[:, : self.kept_tokens] + self.drop_path1(self.ls1(attended))
        return x + self.drop_path2(self.ls2(self.mlp(self.norm2(x))))
