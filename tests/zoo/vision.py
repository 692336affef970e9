"""Recipes for image models."""

import timm
import torch
import transformers
from onnxruntime import quantization

from zoo import MODELS
from zoo.exporters import optimum_export, torch_export
from zoo.pictures import picture_cases, pictures

AXES = {0: "batch", 2: "height", 3: "width"}


def export_classifier(module, name, path, **options):
    torch_export(module, {name: pictures(2, 224, 224)}, AXES, ["logits"], path, **options)
    return picture_cases(name)


def resnet50(path):
    module = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return export_classifier(module, "pixel_values", path)


def resnet18(path, dynamo=False):
    return export_classifier(timm.create_model("resnet18.a1_in1k", pretrained=True), "x", path, dynamo=dynamo)


def resnet18_dynamo(path):
    return resnet18(path, dynamo=True)


def mobilenetv2(path):
    """Untrained, so biases and norms are randomised: an engine that dropped them would otherwise pass."""
    torch.manual_seed(0)
    module = timm.create_model("mobilenetv2_100")
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.5, 1.0)
                layer.bias.uniform_(0.5, 1.5)
                layer.momentum = None
        module.classifier.bias.normal_(0, 0.1)
        module.train()(torch.from_numpy(pictures(8, 224, 224, seed=1)))  # Gives the norms real statistics.
    return export_classifier(module, "x", path)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"pixel_values": picture[None]} for picture in pictures(8, 224, 224, seed=1))

    def get_next(self):
        return next(self.feeds, None)


def quantize_resnet50(path, form):
    prepared = path.with_name("prepared.onnx")
    quantization.quant_pre_process(MODELS["resnet50"].path, prepared, skip_symbolic_shape=True)
    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    quantization.quantize_static(prepared, path, Calibration(), form, per_channel=True, **types)
    prepared.unlink()
    return picture_cases("pixel_values")


def resnet50_qdq(path):
    return quantize_resnet50(path, quantization.QuantFormat.QDQ)


def resnet50_qoperator(path):
    return quantize_resnet50(path, quantization.QuantFormat.QOperator)


def vit(path):
    module = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    torch_export(module, {"pixel_values": pictures(2, 224, 224)}, {0: "batch"}, ["logits"], path, dynamo=True)
    return picture_cases("pixel_values", [(1, 224, 224), (2, 224, 224)])


def dinov2(path):
    module = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    outputs = ["last_hidden_state", "pooler_output"]
    torch_export(module, {"pixel_values": pictures(2, 224, 224)}, AXES, outputs, path)
    return picture_cases("pixel_values", [(1, 224, 224), (2, 154, 196)])


def detr(path):
    optimum_export("facebook/detr-resnet-50", "object-detection", path)
    return picture_cases("pixel_values", [(1, 480, 640), (2, 256, 333)])
