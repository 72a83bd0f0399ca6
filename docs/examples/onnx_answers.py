"""The answers of `horolab predict --accuracy` from an exported classifier, without PyTorch.

`Model("runs/mine/export").answer("new.jpg", 0.95)` gives a name and its probability. The accuracy must be
one of the `thresholds` in model.json.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


class Model:
    def __init__(self, folder):
        self.session = onnxruntime.InferenceSession(Path(folder, "model.onnx"))
        self.about = json.loads(Path(folder, "model.json").read_bytes())
        if {"bands", "white_level"} & set(self.about["preprocessing"]):
            raise NotImplementedError("This model needs a reader for its bands and white level.")
        self.names, self.parents = self.about["tree"]["names"], self.about["tree"]["parents"]
        self.under = np.zeros((len(self.names), len(self.about["classes"])), bool)
        for label in range(len(self.about["classes"])):
            self.under[self.path(label), label] = True

    def path(self, node):
        return [] if node == -1 else [node, *self.path(self.parents[node])]

    def pixels(self, file):
        with Image.open(file) as stored:
            image = ImageOps.exif_transpose(stored).convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        size = self.about["preprocessing"]["image_size"]
        short = round(size / self.about["preprocessing"]["crop_fraction"])
        resized = np.array(image.size) * short // min(image.size)
        corner = np.round((resized - size) / 2)
        box = np.array([corner, corner + size]) * image.size / resized
        image = image.resize((size, size), Image.Resampling.BICUBIC, tuple(box.flat))
        return np.asarray(image, np.float32).transpose(2, 0, 1)

    def answer(self, file, accuracy):
        outputs = [batch[0] for batch in self.session.run(None, {"images": self.pixels(file)[None]})]
        probabilities = outputs[0].astype(float)
        label = outputs[1] if len(outputs) > 1 else probabilities.argmax()
        odds = self.about["thresholds"][str(accuracy)]
        for node in self.path(label):  # From the class up to the root, which always passes.
            inside, outside = probabilities[self.under[node]].sum(), probabilities[~self.under[node]].sum()
            if inside > odds * outside:
                return self.names[node], float(inside)
