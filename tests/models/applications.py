"""Uses a package as its documentation does, and prints the answer as JSON. Usage: applications.py NAME

"said" is what a user reads, and "scores" are the numbers behind it.
"""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

SAMPLE_RATE = 16000


def speak(*phrases):
    """With two seconds of silence around each phrase."""
    from faster_whisper import decode_audio

    silence = np.zeros(2 * SAMPLE_RATE, np.float32)
    pieces = [silence]
    for phrase in phrases:
        wave = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", phrase])
        pieces += [decode_audio(io.BytesIO(wave), SAMPLE_RATE), silence]
    return np.concatenate(pieces)


def rapidocr():
    import cv2
    from rapidocr import RapidOCR

    page = np.full((240, 720, 3), 255, np.uint8)
    for row, line in enumerate(["Invoice 20417", "Total due 389.50"]):
        cv2.putText(page, line, (30, 80 + 100 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.6, (0, 0, 0), 3)
    result = RapidOCR()(page)
    return result.txts, [*result.scores, *np.ravel(result.boxes) / 720]


def magika():
    from magika import Magika

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(zipfile.ZipInfo("numbers.txt"), str(list(range(500))))
    records = json.dumps([{"id": index, "name": f"item {index}"} for index in range(40)], indent=2)
    detector = Magika()
    results = [
        detector.identify_bytes(each)
        for each in (Path(__file__).read_bytes(), records.encode(), archive.getvalue())
    ]
    return [result.output.label for result in results], [result.score for result in results]


def openwakeword():
    from openwakeword.model import Model

    np.random.seed(0)  # It starts with a buffer of noise.
    frames = Model(vad_threshold=0.1).predict_clip((speak("alexa") * 32767).astype(np.int16))
    names = sorted(frames[0])
    scores = np.array([[frame[name] for name in names] for frame in frames])
    return [name for name, best in zip(names, scores.max(0)) if best > 0.5], scores.ravel()


def faster_whisper():
    from faster_whisper.vad import VadOptions, get_speech_timestamps, get_vad_model

    audio = speak("The first sentence is short.", "And here comes the second one.")
    stretches = get_speech_timestamps(audio, VadOptions(min_silence_duration_ms=1000))
    return [round(each["start"] / SAMPLE_RATE) for each in stretches], np.ravel(
        get_vad_model()(audio[: len(audio) // 512 * 512])
    )


if __name__ == "__main__":
    said, scores = globals()[sys.argv[1]]()
    print(json.dumps({"said": list(said), "scores": list(map(float, scores))}))
