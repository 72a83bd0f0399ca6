"""Download pretrained weights ahead, for nodes that are offline."""

from lightning_modules.backbones.catalog import Blueprint, building


def main(backbone: str) -> None:
    """Put a backbone's published weights in the Hugging Face cache, which HF_HOME moves.

        horolab fetch facebook/dinov2-small

    Args:
        backbone: The name that model.backbone gives, such as resnet50.a1_in1k or facebook/dinov2-small.
    """
    with building(backbone, pretrained=True):
        Blueprint.of(backbone).build(pretrained=True)
    print(f"The weights of {backbone} are cached. On nodes without a network, set HF_HUB_OFFLINE=1.")
