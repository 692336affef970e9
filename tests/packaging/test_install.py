"""What `make install` leaves works wherever it is moved."""

import json
import platform
import re

import pytest

from support.daemon_process import ROOT
from support.installed import MODEL, SEVEN, compile_with_pkg_config, run


def test_programs_find_their_libraries_inside_the_tree_or_the_system(installed):
    for program in ("inferd", "inferctl"):
        found = dict(re.findall(r"(\S+) => (\S+)", run("ldd", installed / "bin" / program)))
        assert found["libdnnl.so.3"].startswith(str(installed))
        assert all(path.startswith((str(installed), "/lib", "/usr/lib")) for path in found.values()), found
        assert [name for name in found if re.match("lib[gi]?omp", name)] == ["libgomp.so.1"]


@pytest.mark.skipif(
    platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm", reason="the image is of bookworm"
)
def test_the_container_installs_each_library_that_the_programs_need(installed):
    needed = re.findall(r"NEEDED\s+(lib\S+)", run("objdump", "-p", *(installed / "bin").iterdir()))
    system = {f"*/{name}" for name in needed if not (installed / "lib/inferd" / name).exists()}
    listing = run("dpkg-query", "--search", *system)
    packages = set(re.findall(rf"(?m)^([^:]+):.*lib/{platform.machine()}-linux-gnu/", listing))
    assert packages - set((ROOT / "packaging/container/Containerfile").read_text().split()) == {"libc6"}


def test_the_library_needs_only_libc_and_exports_only_its_interface(installed):
    library = installed / "lib/libinferd.so"
    headers = run("objdump", "-p", library)
    assert re.findall(r"SONAME\s+(\S+)", headers) == ["libinferd.so.0"]
    assert re.findall(r"NEEDED\s+(lib\S+)", headers) == ["libc.so.6"]
    exported = set(re.findall(r" [TDBR] (\w+)", run("nm", "-D", "--defined-only", library)))
    declared = set(re.findall(r"(?m)^\w.*\b(inferd_\w+)\(", (installed / "include/inferd.h").read_text()))
    assert exported == declared


def test_a_program_built_with_pkg_config_is_served(installed, start_daemon, tmp_path):
    daemon = start_daemon("--models", MODEL, build=installed / "bin")
    compile_with_pkg_config(installed, ROOT / "demo/classify.c", tmp_path / "classify")
    assert "a 7" in run(tmp_path / "classify", SEVEN, env={"INFERD_SOCKET": daemon.socket})


def test_the_demo_shows_the_right_answers(build_dir):
    assert re.findall(r"is a (\d)", run(ROOT / "demo/run.sh", build_dir)) == ["2", "4", "7"]


def test_the_default_config_is_valid_and_a_changed_one_is_kept(installed, tmp_path):
    install = ["flock", ROOT / "Makefile", "make", "-C", ROOT, "install", f"PREFIX={tmp_path}"]
    config = tmp_path / "etc/inferd/config.json"
    run(*install)
    run(tmp_path / "bin/inferd", "--config", config, "--socket", tmp_path / "s", "--check-config")
    config.write_text('{"threads": 1}')
    run(*install)
    assert json.loads(config.read_text()) == {"threads": 1}


@pytest.mark.parametrize(("program", "page"), [("inferd", "man8/inferd.8"), ("inferctl", "man1/inferctl.1")])
def test_the_manual_holds_every_flag(installed, program, page):
    flags = set(re.findall(r"--[a-z-]+", run(installed / "bin" / program, "--help")))
    manual = (installed / "share/man" / page).read_text().replace("\\-", "-")
    assert flags
    assert flags <= set(re.findall(r"--[a-z-]+", manual))


@pytest.mark.parametrize(
    ("line", "expected"),
    [("inferd --socket-g", "--socket-group"), ("inferctl exp", "explain"), ("inferctl info dig", "digits")],
)
def test_bash_completes_flags_commands_and_models(installed, start_daemon, line, expected):
    script = f"""
        . {installed}/share/bash-completion/completions/inferctl
        COMP_WORDS=({installed}/bin/{line}) COMP_CWORD={line.count(" ")}
        _inferd_complete && echo "${{COMPREPLY[@]}}"
    """
    daemon = start_daemon("--models", MODEL)
    assert run("bash", "-c", script, env={"INFERD_SOCKET": daemon.socket}).strip() == expected
