"""Runs built tests and fuzzers, a core each, and ends with one line of totals. The Makefile calls this."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
KERNEL_TESTS = re.compile("products|transformer|attention|conv|pool|backends")
# What each back end runs differently from `auto`.
BACKEND_TESTS = {"onednn": re.compile("products|transformer|conv|special"), "own": re.compile("_conv")}
SANITIZER_OPTIONS = {"UBSAN_OPTIONS": "print_stacktrace=1", "TSAN_OPTIONS": "halt_on_error=1"}
VALGRIND = [
    *("valgrind", "--quiet", "--error-exitcode=99", "--fair-sched=yes", "--leak-check=full"),
    *("--errors-for-leak-kinds=definite", "--show-leak-kinds=definite"),
    "--soname-synonyms=somalloc=nouserintercepts",  # The leak checker has a malloc() of its own.
]


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    note: str = ""


def count_cmocka(output: str) -> Tally:
    started, passed = (len(re.findall(rf"\[ +{word} +\]", output)) for word in ("RUN", "OK"))
    skipped = sum(map(int, re.findall(r"\[ +SKIPPED +\] (?:\S+: )?(\d+) test", output)))
    return Tally(passed, max(0, started - passed - skipped), skipped)


def count_pytest(output: str) -> Tally:
    summary = output.strip().rpartition("\n")[2]
    counts = {word: int(number) for number, word in re.findall(r"(\d+) ([a-z]+?)s?\b", summary)}
    failed = counts.get("failed", 0) + counts.get("error", 0)
    skipped = counts.get("skipped", 0) + counts.get("xfailed", 0)
    return Tally(counts.get("passed", 0), failed, skipped, "\n".join(re.findall(r"^SKIPPED.*", output, re.M)))


def count_fuzzer(output: str) -> Tally:
    done = re.search(r"^Done (\d+ runs in \d+ second)", output, re.M)
    return Tally(passed=1, note=f"{done[1]}s") if done else Tally(failed=1)


@dataclass
class Job:
    name: str
    command: Sequence[str]
    count: Callable[[str], Tally]
    env: dict[str, str] = field(default_factory=dict)
    timeout_s: float = 300

    def run(self) -> Tally:
        start = time.monotonic()
        status, output = self._execute()
        tally = self.count(output)
        if status != 0 or not tally.passed + tally.skipped:
            tally.failed = max(tally.failed, 1)
        line = f"{self.name}: {tally.passed} ok, {time.monotonic() - start:.1f} s"
        if tally.skipped:
            line += f", {tally.skipped} skipped"
        if tally.failed:
            print(f"{output[-30000:]}\nFAIL {line}, exit status {status}", flush=True)
        else:
            print(f"ok   {line}", *tally.note.splitlines(), sep="\n       ", flush=True)
        return tally

    def _execute(self) -> tuple[int, str]:
        env = {**SANITIZER_OPTIONS, **os.environ, **self.env}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                self.command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            try:
                process.wait(self.timeout_s)
            except subprocess.TimeoutExpired:
                process.kill()
                print(f"{self.name} ran for more than {self.timeout_s:g} s")
            status = process.wait()
            log.seek(0)
            return status, log.read()


def program_job(program: str, label: str = "", wrapper: Sequence[str] = (), **env: str) -> Job:
    build = program.partition("/tests/")[0]
    return Job(program + label, [*wrapper, program], count_cmocka, {"INFERD_BUILD": build, **env})


def c_jobs(programs: list[str]) -> Iterator[Job]:
    for program in programs:
        if program.startswith("build/tsan/"):
            # ThreadSanitizer cannot map its shadow under the wide address randomisation of recent kernels.
            fixed = ["setarch", os.uname().machine, "-R"]
            allowed = subprocess.run([*fixed, "true"], stderr=subprocess.DEVNULL).returncode == 0
            yield program_job(program, wrapper=fixed if allowed else (), OMP_NUM_THREADS="1")
        else:
            yield program_job(program)
        if program.startswith("build/tests/engine/"):
            for name, cap in narrower_instruction_sets().items():
                yield program_job(program, f" ({name})", ONEDNN_MAX_CPU_ISA=cap)


def fuzz_job(program: str, seconds: int, seeded: bool) -> Job:
    name = Path(program).name.removeprefix("fuzz_")
    corpus, findings = Path("build/fuzz/corpus", name), Path("build/fuzz/findings")
    if seeded:
        corpus = Path("build/fuzz/seeded", name)
        shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(exist_ok=True)
    if (script := Path(f"tests/fuzz/seeds_{name}.py")).exists():
        subprocess.run(
            [sys.executable, script, corpus],
            check=True,
            env={**os.environ, "PYTHONPATH": "tests:client/python"},
        )

    command = [program, str(corpus), f"-max_total_time={seconds}", f"-artifact_prefix={findings}/{name}-"]
    command += ["-timeout=30", "-rss_limit_mb=4096", *(["-seed=1"] if seeded else [])]
    if (seeds := Path("tests/fuzz/seeds", name)).exists():
        command.append(str(seeds))
    if (dictionary := Path(f"tests/fuzz/{name}.dict")).exists():
        command.append(f"-dict={dictionary}")
    return Job(program, command, count_fuzzer, {"OMP_NUM_THREADS": "1"}, seconds + 300)


def pytest_job(name: str, build: str, *selection: str, **env: str) -> Job:
    command = [sys.executable, "-m", "pytest", "-q", "-rfEs", "--tb=short", *selection]
    command += [f"-n{min(CORES, 4)}", "--dist=loadfile"]
    return Job(name, command, count_pytest, {"INFERD_BUILD": build, "OPENBLAS_NUM_THREADS": "1", **env}, 1800)


def pytest_jobs(build: str | None, with_variants: bool, kernels_build: str | None) -> Iterator[Job]:
    files = [str(path) for path in sorted(Path("tests/engine").rglob("test_*.py"))]
    if build:
        yield pytest_job("pytest", build)
    if with_variants:
        for name, cap in islice(narrower_instruction_sets().items(), 1):
            yield pytest_job(f"pytest ({name})", "build", "-m", "engine", ONEDNN_MAX_CPU_ISA=cap)
        for backend, tests in BACKEND_TESTS.items():
            yield pytest_job(
                f"pytest ({backend})", "build", *filter(tests.search, files), TEST_KERNELS=backend
            )
    if kernels_build:
        yield pytest_job(f"pytest ({kernels_build})", kernels_build, *filter(KERNEL_TESTS.search, files))


def narrower_instruction_sets() -> dict[str, str]:
    """The forms of the kernels that this CPU would hide, widest first, with the cap that selects each."""
    hidden_by = {"avx512f": ("AVX2", "AVX2"), "avx2": ("portable", "SSE41")}
    return dict(form for flag, form in hidden_by.items() if has_cpu_flag(flag))


def has_cpu_flag(flag: str) -> bool:
    return flag in Path("/proc/cpuinfo").read_text().split()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="*", default=[], help="cmocka programs")
    parser.add_argument("--valgrind", nargs="*", default=[], help="cmocka programs to run under Valgrind")
    parser.add_argument("--fuzzers", nargs="*", default=[])
    parser.add_argument("--fuzz-seconds", type=int, default=3)
    parser.add_argument("--explore", action="store_true", help="fuzz with a fresh seed and keep the corpus")
    parser.add_argument("--pytest", metavar="BUILD", help="run the Python tests against this build folder")
    parser.add_argument(
        "--pytest-kernels", metavar="BUILD", help="likewise, but only those of the heavy kernels"
    )
    parser.add_argument(
        "--pytest-variants", action="store_true", help="run the engine's tests on the other kernels of build/"
    )
    arguments = parser.parse_args()

    if absent := [
        flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16") if not has_cpu_flag(flag)
    ]:
        print("This CPU lacks, and so skips the native code for:", *absent)
    jobs = [fuzz_job(program, arguments.fuzz_seconds, not arguments.explore) for program in arguments.fuzzers]
    jobs += c_jobs(arguments.programs)
    for program in arguments.valgrind:
        jobs.append(program_job(program, " (Valgrind)", VALGRIND, OMP_WAIT_POLICY="PASSIVE"))
        jobs[-1].timeout_s = 1800
    with ThreadPoolExecutor(CORES) as pool:
        tallies = list(pool.map(Job.run, jobs))
    tallies += map(
        Job.run, pytest_jobs(arguments.pytest, arguments.pytest_variants, arguments.pytest_kernels)
    )

    passed, failed = sum(tally.passed for tally in tallies), sum(tally.failed for tally in tallies)
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
