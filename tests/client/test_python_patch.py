"""patch_onnxruntime() and `python -m inferd exec`, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

EXEC = [sys.executable, "-m", "inferd", "exec", "--"]

# Knows nothing of inferd.
LIBRARY = """
import os
import numpy as np
from onnxruntime import InferenceSession, SessionOptions, get_available_providers

def double(value):
    session = InferenceSession(os.environ["MODEL"], SessionOptions(), get_available_providers())
    return session.run(None, {"x": np.full((1, 1), value, np.float32)})[0].item()
"""

WITHOUT_ONNXRUNTIME = """
import sys
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "onnxruntime" else find_spec(name, *rest)
"""


@pytest.fixture
def run(daemon, client, folder, tmp_path):
    """Runs a script beside LIBRARY. Gives what it printed, and how many requests the daemon answered."""

    def run_script(script, wrapper=(), **variables):
        (tmp_path / "library.py").write_text(LIBRARY)
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        env = {
            **os.environ,
            "INFERD_SOCKET": daemon.socket,
            "MODEL": str(folder / "double.onnx"),
            **variables,
        }
        before = client.stats()["requests"]["completed"]
        command = [*wrapper, sys.executable, "-W", "error", tmp_path / "script.py"]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split(), client.stats()["requests"]["completed"] - before

    return run_script


def test_patching_reaches_modules_that_imported_the_class_already(run):
    script = """
        import os, inferd, library, onnxruntime
        older = onnxruntime.InferenceSession(os.environ["MODEL"])
        print(library.double(1))
        inferd.patch_onnxruntime()
        inferd.patch_onnxruntime()
        print(library.double(2))
        newer = onnxruntime.InferenceSession(os.environ["MODEL"])
        for session in (older, newer):
            binding = onnxruntime.IOBinding(session)
            binding.bind_cpu_input("x", library.np.ones((1, 1), "f"))
            binding.bind_output("y")
            session.run_with_iobinding(binding)
            print(binding.copy_outputs_to_cpu()[0].item())
    """
    assert run(script) == (["2.0", "4.0", "2.0", "2.0"], 2)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_exec_reaches_the_workers_of_an_unchanged_program(run, method):
    script = f"""
        import multiprocessing, library
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(*pool.map(library.double, [1, 2, 3]))
    """
    assert run(script, EXEC) == (["2.0", "4.0", "6.0"], 3)


@pytest.mark.parametrize(
    ("patch", "wrapper"), [("import inferd; inferd.patch_onnxruntime()", []), ("", EXEC)]
)
def test_onnxruntime_need_not_be_installed(run, patch, wrapper):
    script = f"{WITHOUT_ONNXRUNTIME}{patch}\nimport library\n"
    script += "print(library.double(4), 'onnxruntime.capi' in sys.modules)"
    assert run(script, wrapper) == (["8.0", "False"], 1)


@pytest.mark.parametrize(
    ("patch", "wrapper"), [("import inferd; inferd.patch_onnxruntime()", []), ("", EXEC)]
)
def test_the_stand_in_has_onnxruntimes_exceptions(run, patch, wrapper):
    script = f"""{WITHOUT_ONNXRUNTIME}{patch}
import onnxruntime
try:
    onnxruntime.InferenceSession("/absent.onnx")
except onnxruntime.capi.onnxruntime_pybind11_state.NoSuchFile as error:
    from onnxruntime.capi._pybind_state import InvalidProtobuf
    from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
    print(onnxruntime.__version__[-6:], isinstance(error, NoSuchFile), isinstance(error, InvalidProtobuf))
"""
    assert run(script, wrapper) == (["inferd", "True", "False"], 0)


@pytest.mark.parametrize(("flags", "status", "output"), [([], 0, "8.0\n"), (["--strict"], 1, "")])
def test_without_a_daemon_exec_falls_back_unless_strict(folder, tmp_path, flags, status, output):
    command = [*EXEC[:-1], "--socket", tmp_path / "absent", *flags, "--", sys.executable, "-W", "error", "-c"]
    env = {**os.environ, "MODEL": str(folder / "double.onnx")}
    done = subprocess.run([*command, f"{LIBRARY}print(double(4))"], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("inferd is not running")) == (status, output, 1)


def test_exec_asks_for_its_options(run):
    script = """
        import os, warnings, inferd, onnxruntime
        warnings.simplefilter("ignore")  # The CPU may lack it.
        session = onnxruntime.InferenceSession(os.environ["MODEL"])
        print(sum("-bf16" in model["name"] and model["padding"] == "skip" for model in inferd.Client().models()))
    """
    assert run(script, [*EXEC[:-1], "--precision", "bf16", "--padding", "skip", "--"]) == (["1"], 0)


def test_exec_imports_nothing_early_and_keeps_the_sites_own_customisation(run, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MARK = 'theirs'")
    script = "import sys, sitecustomize; print(sitecustomize.MARK, 'numpy' in sys.modules)"
    assert run(script, EXEC, PYTHONPATH=f"{tmp_path}/site:{os.environ['PYTHONPATH']}") == (
        ["theirs", "False"],
        0,
    )


@pytest.mark.parametrize(("command", "status"), [(["sh", "-c", "exit 5"], 5), (["/absent"], 127), ([], 2)])
def test_exec_ends_as_its_command_does(command, status):
    assert subprocess.run([*EXEC, *command], capture_output=True, check=False).returncode == status
