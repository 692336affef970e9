"""Crops of the two photographs that scikit-learn ships (CC BY 2.0, by danielbuechele and vultilion)."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def pictures(count, height, width, seed=0):
    """A batch in NCHW, normalised as for ImageNet."""
    random = np.random.default_rng(seed)
    photographs = load_sample_images().images
    batch = []
    for index in range(count):
        top, left = random.integers(0, 100), random.integers(0, 220)
        crop = Image.fromarray(photographs[(index + 1) % 2][top : top + 320, left : left + 420])
        batch.append((np.asarray(crop.resize((width, height)), np.float32) / 255 - MEAN) / DEVIATION)
    return np.ascontiguousarray(np.stack(batch).transpose(0, 3, 1, 2))


def picture_cases(name, shapes=((1, 224, 224), (3, 160, 193))):
    return {"x".join(map(str, shape)): {name: pictures(*shape)} for shape in shapes}
