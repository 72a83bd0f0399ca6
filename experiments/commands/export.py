"""Write a model for use outside horolab: its encoder for timm, or all of it as ONNX."""

from pathlib import Path
from typing import Literal

from experiments.exporting.folders import usual_folder
from experiments.exporting.timm_folder import export_encoder
from lightning_modules import load
from lightning_modules.checkpoints import locate


def main(
    checkpoint: str,
    *,
    output: str | None = None,
    format: Literal["timm", "onnx"] = "timm",
    trust_code: bool = False,
) -> None:
    """Write a model's encoder for timm, or a whole classifier or DeepLab as ONNX.

        horolab export runs/mine --format onnx
        horolab export runs/encoder

    Args:
        checkpoint: A checkpoint, or the folder of a run.
        output: The folder to write. By default export/ in the run's folder, or beside a checkpoint that
            lies elsewhere.
        format: timm writes pretraining's target encoder, or a classifier's backbone, as model.safetensors
            and config.json. onnx writes model.onnx, from pixels to probabilities, and model.json.
        trust_code: Import the classes that the checkpoint names, even from its own folder.
    """
    task = load(checkpoint, trust_code=trust_code)
    folder = Path(output or usual_folder(locate(checkpoint))).expanduser()
    if format == "timm":
        export_encoder(task, folder)
        print(f"The encoder is in {folder}. To load it:")
        print(f"  timm.create_model({f'local-dir:{folder}'!r}, pretrained=True)")
        return

    from experiments.exporting.model import export_model  # It needs an extra.

    difference = export_model(task, folder)
    print(f"Wrote model.onnx and model.json in {folder}.")
    print(f"On test images, onnxruntime's probabilities are within {difference:.0e} of PyTorch's.")
