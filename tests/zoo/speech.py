"""Recipes for speech models. The recognisers listen to what the Piper voice says."""

import json
from pathlib import Path

import numpy as np
import transformers
from huggingface_hub import hf_hub_download
from scipy.signal import resample_poly

from zoo import MODELS
from zoo.exporters import decoder_steps, download, optimum_export, run

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
WHISPER = "openai/whisper-tiny"
SENTENCE = " The ferry left the harbor an hour before dawn."
PHONEMES = {"long": "ðə fˈɛɹi lˈɛft ðə hˈɑːɹbɚɹ ɐn ˈaʊɚ bᵻfˌoːɹ dˈɔːn.", "short": "ɡˈʊd mˈɔːɹnɪŋ."}


def piper(path):
    download("rhasspy/piper-voices", VOICE, path)
    ids = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")).read_text())[
        "phoneme_id_map"
    ]
    cases = {}
    for name, phonemes in PHONEMES.items():
        spoken = np.array([[ids[symbol][0] for symbol in "_".join(f"^{phonemes}$")]], np.int64)
        no_noise = np.array([0, 1, 0], np.float32)
        cases[name] = {"input": spoken, "input_lengths": np.array([spoken.size]), "scales": no_noise}
    return cases


def speech(case):
    """Samples at 16 kHz."""
    voice = MODELS["piper"]
    return resample_poly(run(voice.path, voice.cases()[case])["output"].ravel(), 320, 441).astype(np.float32)


def whisper_features(*cases):
    extractor = transformers.AutoFeatureExtractor.from_pretrained(WHISPER)
    return dict(extractor([speech(case) for case in cases], sampling_rate=16000, return_tensors="np"))


def whisper_encoder(path):
    optimum_export(WHISPER, "automatic-speech-recognition", path, "encoder_model")
    return {"1x30s": whisper_features("long"), "2x30s": whisper_features("short", "long")}


def whisper_decoder(path):
    optimum_export(WHISPER, "automatic-speech-recognition-with-past", path, "decoder_model_merged")
    heard = run(MODELS["whisper-encoder"].path, whisper_features("long"))["last_hidden_state"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(WHISPER, language="en", task="transcribe")
    written = np.array([tokenizer(SENTENCE).input_ids[:-1]], np.int64)
    return decoder_steps(path, written, "input_ids", {"encoder_hidden_states": heard}, heads=6, head_size=64)


def wav2vec2(path):
    optimum_export("facebook/wav2vec2-base-960h", "automatic-speech-recognition", path)
    samples = {case: speech(case) for case in PHONEMES}
    return {case: {"input_values": ((x - x.mean()) / x.std())[None]} for case, x in samples.items()}
