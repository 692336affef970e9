"""An ordinary ONNX Runtime program, which knows nothing of inferd. It classifies the bundled pictures."""

from pathlib import Path

import numpy
import onnxruntime

folder = Path(__file__).parent
session = onnxruntime.InferenceSession(folder / "digits.onnx")
for picture in sorted(folder.glob("digit-*.npy")):
    (probabilities,) = session.run(None, {"picture": numpy.load(picture)})
    print(f"{picture.name} is a {probabilities.argmax()}")
