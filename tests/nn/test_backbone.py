import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn as layers

from conceptleak import InputError, nn
from conceptleak.data.schema import ConceptSchema
from conceptleak.nn.backbone import Trunk
from conceptleak.nn.images import ImageFiles
from conceptleak.training.encoder_file import InputFormat, load_encoder, save_encoder
from tests.nn.helpers import picture_recipe, tiny_backbone


def test_features_are_cached_until_a_file_or_the_weights_change(tmp_path, monkeypatch):
    picture_recipe(tmp_path, 5)
    files = sorted((tmp_path / "pictures").iterdir())
    backbone = nn.Backbone(2, tiny_backbone(tmp_path / "net"))
    first = backbone.features(files)
    pixels = torch.stack([backbone.images(files)[row] for row in range(5)])
    np.testing.assert_allclose(first, backbone.trunk(pixels).detach(), atol=1e-6)
    with monkeypatch.context() as patch:
        patch.delattr(Trunk, "forward")
        np.testing.assert_array_equal(backbone.features(files), first)
    Image.new("L", (20, 20)).save(files[0])
    second = backbone.features(files)
    assert (second != first).any(axis=1).tolist() == [True, False, False, False, False]
    next(backbone.trunk.parameters()).data *= 2
    assert (backbone.features(files) != second).any(axis=1).all()


class Block(layers.Module):
    """A basic block, under the names that timm and torchvision give its parts."""

    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1 = layers.Conv2d(before, after, 3, stride, 1, bias=False)
        self.conv2 = layers.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = layers.BatchNorm2d(after), layers.BatchNorm2d(after)
        shortcut = layers.Conv2d(before, after, 1, stride, bias=False), layers.BatchNorm2d(after)
        self.downsample = layers.Sequential(*(shortcut if stride > 1 else ()))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def test_timms_resnet_gives_the_features_of_a_plain_resnet(tmp_path):
    torch.manual_seed(0)
    plain = layers.Sequential()
    plain.conv1, plain.bn1 = layers.Conv2d(3, 64, 7, 2, 3, bias=False), layers.BatchNorm2d(64)
    plain.relu, plain.pool = layers.ReLU(), layers.MaxPool2d(3, 2, 1)
    for stage, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        blocks = layers.Sequential(Block(before, after), Block(after, after))
        plain.add_module(f"layer{stage}", blocks)
    plain(torch.rand(4, 3, 64, 64))  # gives each normalisation statistics of its own
    save_file(plain.state_dict() | {"fc.bias": torch.zeros(9)}, tmp_path / "model.safetensors")
    stated = {"input_size": [3, 64, 64], "crop_pct": 1.0, "mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": "resnet18", "pretrained_cfg": stated}
    (tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8")
    images = torch.rand(2, 3, 64, 64)
    expected = plain.eval()((images - 0.5) / 0.25).mean(dim=(2, 3))
    torch.testing.assert_close(nn.Backbone(1, tmp_path).trunk(images), expected, atol=1e-5, rtol=0)


def test_a_transformer_loads_saves_and_has_no_idle_parameter(tmp_path):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 8}
    config = ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    ViTForImageClassification(config).save_pretrained(tmp_path)
    backbone, images = nn.Backbone(2, tmp_path).eval(), torch.rand(3, 3, 16, 16)
    backbone(images).sum().backward()
    assert all(own.grad is not None for own in backbone.parameters() if own.requires_grad)
    schema = ConceptSchema.infer(["a::x", "a::y"], np.eye(2))
    save_encoder(tmp_path / "encoder.safetensors", backbone, schema, InputFormat(kind="images"))
    loaded, loaded_schema, _ = load_encoder(tmp_path / "encoder.safetensors")
    torch.testing.assert_close(loaded(images), backbone(images))
    assert loaded_schema == schema


def test_a_clip_checkpoint_gives_its_vision_tower(tmp_path):
    from transformers import CLIPConfig, CLIPModel

    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    vision = sizes | {"image_size": 16, "patch_size": 8}
    clip = CLIPModel(CLIPConfig(text_config=sizes, vision_config=vision)).eval()
    clip.save_pretrained(tmp_path)
    backbone, images = nn.Backbone(2, tmp_path).eval(), torch.rand(3, 3, 16, 16)
    mean, std = torch.tensor([[0.4815, 0.4578, 0.4082], [0.2686, 0.2613, 0.2758]])[:, :, None, None]
    expected = clip.vision_model((images - mean) / std).pooler_output
    torch.testing.assert_close(backbone.trunk(images), expected, atol=1e-2, rtol=0)
    schema = ConceptSchema.infer(["a", "b"], None)
    save_encoder(tmp_path / "encoder.safetensors", backbone, schema, InputFormat(kind="images"))
    torch.testing.assert_close(
        load_encoder(tmp_path / "encoder.safetensors")[0](images), backbone(images)
    )


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"(?s)Cannot load the backbone.*config\.json"):
        nn.Backbone(2, tmp_path)
    with pytest.raises(InputError, match="There is no folder"):
        nn.Backbone(2, tmp_path / "absent")


def test_fine_tuning_starts_from_the_frozen_features(tmp_path):
    trunk, images = nn.Backbone(2, tiny_backbone(tmp_path)).trunk, torch.rand(3, 3, 32, 32)
    frozen = trunk(images)
    torch.testing.assert_close(trunk.train()(images), frozen)


def test_images_are_turned_upright_scaled_from_16_bits_and_cropped(tmp_path):
    top_bright = np.zeros((8, 8), dtype=np.uint8)
    top_bright[:4] = 255
    upside_down = Image.Exif()
    upside_down[0x0112] = 3
    Image.fromarray(top_bright).save(tmp_path / "turned.png", exif=upside_down)
    Image.fromarray(np.full((8, 8), 0x8000, dtype=np.uint16)).save(tmp_path / "deep.png")
    Image.fromarray(np.pad(top_bright, ((0, 0), (9, 9)))).save(tmp_path / "wide.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "deep.png").read_bytes()[:45])
    names = ["turned.png", "deep.png", "wide.png", "cut.png"]
    images = ImageFiles([tmp_path / name for name in names], 8, crop=1.0)
    np.testing.assert_array_equal(images[0], np.stack([top_bright[::-1]] * 3))
    assert (images[1] == 128).all()
    np.testing.assert_array_equal(images[2][0], top_bright)
    with pytest.raises(InputError, match=r"Cannot read the image .*cut\.png"):
        images[3]
