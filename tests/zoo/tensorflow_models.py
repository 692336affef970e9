"""Recipes for graphs that tf2onnx writes, whose pictures are NHWC."""

import keras
import numpy as np
import tensorflow as tf
import tf2onnx

from zoo.pictures import picture_cases, pictures


def channels_last(batch):
    return np.ascontiguousarray(batch.transpose(0, 2, 3, 1))


def mobilenetv2_nhwc(path):
    """Untrained, so biases and norms are randomised: an engine that dropped them would otherwise pass."""
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2((None, None, 3), weights=None, include_top=False, pooling="avg")
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.gamma.assign(np.random.uniform(0.5, 1.0, layer.gamma.shape))
            layer.beta.assign(np.random.uniform(0.5, 1.5, layer.beta.shape))
            layer.momentum = 0.0
    model(channels_last(pictures(8, 224, 224, seed=1)), training=True)  # Gives the norms real statistics.

    signature = [tf.TensorSpec((None, None, None, 3), tf.float32, name="x")]
    function = tf.function(lambda x: {"features": model(x, training=False)}, input_signature=signature)
    tf2onnx.convert.from_function(function, signature, output_path=str(path))
    return {case: {"x": channels_last(feed["x"])} for case, feed in picture_cases("x").items()}
