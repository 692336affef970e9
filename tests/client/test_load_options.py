"""The options of a load reach the daemon from each place that can name them."""

import asyncio
import json
import os
import signal

import pytest

import inferd
from inferd import _files
from support.small_models import save, scale

CHOSEN = {"precision": "int8", "kernels": "onednn", "padding": "skip"}
DEFAULTS = {"precision": "f32", "kernels": "own", "padding": "keep"}
FLAGS = [f"--{key}={value}" for key, value in CHOSEN.items()]


def options_of(info):
    return {key: info[key] for key in CHOSEN}


@pytest.fixture
def model(tmp_path):
    return save(scale(), tmp_path / "m.onnx")


def test_each_client_names_them(daemon, model):
    async def load():
        async with inferd.AsyncClient(daemon.socket) as client:
            return await client.load("chosen", model, **CHOSEN)

    with daemon.client() as client:
        assert options_of(client.load("chosen", model, **CHOSEN)) == CHOSEN
        assert options_of(asyncio.run(load())) == CHOSEN
        assert options_of(json.loads(daemon.ctl("load", "chosen", model, *FLAGS, "--json").stdout)) == CHOSEN
        client.unload("chosen")
        with pytest.raises(inferd.Error, match='"auto", "onednn" or "own", not .mkl.'):
            client.load("chosen", model, kernels="mkl")
        with pytest.raises(inferd.Error, match="from the daemon's config"):
            client.load("chosen", padding="skip")


def test_sessions_share_a_model_only_if_their_options_agree(start_daemon, model):
    daemon = start_daemon("--kernels=own", "--padding=skip", "--precision=int8")
    choices = [{}, DEFAULTS, *({key: value} for key, value in CHOSEN.items())]
    sessions = [inferd.InferenceSession(model, socket=daemon.socket, **each) for each in choices]
    with daemon.client() as client:
        listed = [options_of(each) for each in client.models()]
    assert len(listed) == len(sessions) - 1
    assert all({**DEFAULTS, **each} in listed for each in choices)


@pytest.mark.parametrize("key", CHOSEN)
def test_a_change_in_the_config_reloads_the_model(start_daemon, model, tmp_path, key):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"model_settings": {"m": DEFAULTS}}))
    daemon = start_daemon("--models", model, "--config", config)
    changed = {**DEFAULTS, key: CHOSEN[key]}
    with daemon.client() as client:
        daemon.wait_until(lambda: client.ready("m"), "the model")
        assert options_of(client.info("m")) == DEFAULTS
        config.write_text(json.dumps({"model_settings": {"m": changed}}))
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: options_of(client.info("m")) == changed, "the new options")


def test_a_model_that_changes_before_its_data_is_opened_is_refused(daemon, tmp_path, monkeypatch):
    path = save(scale([2.0] * 1024), tmp_path / "m.onnx", external="m.data")
    open_external = _files._open_external

    def update_first(*arguments):
        os.replace(save(scale(3), tmp_path / "new.onnx"), path)
        return open_external(*arguments)

    monkeypatch.setattr(_files, "_open_external", update_first)
    with daemon.client() as client, pytest.raises(inferd.Error, match="changed while it was being read"):
        client.load("torn", path)
