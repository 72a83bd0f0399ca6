import pytest

from datamodules import PretrainingData
from heads import InputError
from tests.layouts import class_folders, picture, save


def test_an_unlabelled_test_split_is_embedded_but_not_scored(tmp_path):
    save(class_folders(tmp_path) / "test" / "new.png", picture(0, (24, 32)))
    data = PretrainingData(root=tmp_path, test_split="test")
    assert next(iter(data.predict_dataloader())).keys() == {"image", "index"}
    with pytest.raises(InputError, match="no labels to score"):
        data.test_dataloader()


def test_class_weights_are_not_ignored_in_silence(tmp_path, caplog):
    PretrainingData(root=class_folders(tmp_path), class_weights="inverse")
    assert "ignores data.class_weights" in caplog.text
