"""Packs the programs into the wheel `inferd_server`, with every library that manylinux does not promise.

`make wheel` runs it, in the environment that holds the toolchain. It fails unless auditwheel confirms the tag.
"""

import argparse
import json
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import lief

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PATCHELF = Path(sys.executable).with_name("patchelf")
GLIBC = (2, 28)
PLATFORM = f"manylinux_{GLIBC[0]}_{GLIBC[1]}_{platform.machine()}"
PROMISED = ("ld-linux", "libc.", "libdl.", "libm.", "libpthread.", "librt.", "libgcc_s.", "libz.")
# The newest symbol versions in the libstdc++ that this platform promises.
PROMISED_CXX = {"CXXABI": (1, 3, 11), "GLIBCXX": (3, 4, 24)}

METADATA = """\
Metadata-Version: 2.4
Name: inferd-server
Version: {version}
Summary: The programs of inferd, a daemon that serves ONNX models to all the processes of a host
Requires-Python: >=3.10
"""
WHEEL = f"Wheel-Version: 1.0\nGenerator: inferd\nRoot-Is-Purelib: false\nTag: py3-none-{PLATFORM}\n"
ENTRY_POINTS = "[console_scripts]\ninferd = inferd_server:inferd\ninferctl = inferd_server:inferctl\n"


@dataclass
class Package:
    """Where a file came from."""

    name: str
    description: str
    licences: list[Path]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_elf(path: Path) -> lief.ELF.Binary:
    return lief.ELF.parse(path) or sys.exit(f"{path} is not an ELF file")


def find_libraries(programs: list[Path], folders: list[Path]) -> dict[str, Path]:
    """Those that the programs load, directly or not, and that the wheel must carry."""
    found: dict[str, Path] = {}
    pending = list(programs)
    while pending:
        for name in map(str, read_elf(pending.pop()).libraries):
            if name in found or name.startswith(PROMISED):
                continue
            paths = [folder / name for folder in folders if (folder / name).exists()]
            found[name] = paths[0].resolve() if paths else sys.exit(f"cannot find {name}")
            pending.append(found[name])
    return found


def conda_package(prefix: Path, file: Path) -> Package:
    records = (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))
    record = next(record for record in records if str(file.relative_to(prefix)) in record["files"])
    licences = list(Path(record["extracted_package_dir"]).glob("info/licenses/**/*"))
    licences += [prefix / name for name in record["files"] if name.startswith("share/licenses/")]
    licences += [prefix / name for name in record["files"] if name.endswith("/THIRD-PARTY-PROGRAMS")]
    if not Path(record["extracted_package_dir"]).exists():
        sys.exit(f"the licence of {file} went with conda's package cache; delete {prefix} to fetch it again")
    if "GCC-exception" in record["license"]:
        licences.append(Path("/usr/share/common-licenses/GPL-3"))
    description = (
        f"conda-forge's {record['name']} {record['version']} ({record['build']}): {record['license']}"
    )
    return Package(record["name"], description, [path for path in licences if path.is_file()])


def debian_package(file: Path) -> Package:
    name = output("dpkg-query", "--search", file).partition(":")[0]
    version = output("dpkg-query", "--show", "--showformat=${Version}", name)
    return Package(name, f"Debian's {name} {version}", [Path("/usr/share/doc", name, "copyright")])


def write_licences(folder: Path, carried: dict[str, Path]) -> None:
    folder.mkdir(parents=True)
    shutil.copyfile(ROOT / "LICENSE", folder / "LICENSE")
    notice = (HERE / "NOTICE").read_text()
    for name, file in sorted(carried.items()):
        prefix = file.parents[1]
        package = conda_package(prefix, file) if (prefix / "conda-meta").exists() else debian_package(file)
        if not package.licences:
            sys.exit(f"{package.name} has no licence file")
        (folder / package.name).mkdir(exist_ok=True)
        for licence in package.licences:
            shutil.copyfile(licence, folder / package.name / licence.name)
        notice += f"\n{name}\n    {package.description}. See {package.name}/\n"
    (folder / "NOTICE").write_text(notice)


def is_too_new(symbol_version: str) -> bool:
    family, _, number = symbol_version.partition("_")
    return family in PROMISED_CXX and tuple(map(int, number.split("."))) > PROMISED_CXX[family]


def drop_new_cxx_versions(library: Path) -> None:
    """oneDNN takes four functions from a newer libstdc++ than manylinux promises, so the wheel carries one.
    But auditwheel holds each symbol version against the system's. These functions have only one version, so
    the loader finds the same ones by name alone."""
    binary = read_elf(library)
    for symbol in binary.imported_symbols:
        version = symbol.symbol_version.symbol_version_auxiliary
        if version and is_too_new(str(version.name)):
            symbol.symbol_version.as_global()
    for requirement in binary.symbols_version_requirement:
        for name in [str(version.name) for version in requirement.get_auxiliary_symbols()]:
            if is_too_new(name):
                requirement.remove_aux_requirement(name)
    binary.write(library)


def copy_stripped(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    output("strip", "--strip-unneeded", "-o", destination, source)
    destination.chmod(0o755)


def audit(wheel: Path) -> None:
    report = json.loads(output(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    family, *glibc = report["overall_tag"].split("_")[:3]
    if family != "manylinux" or tuple(map(int, glibc)) > GLIBC:
        wheel.unlink()
        sys.exit(f"auditwheel finds that the wheel is not {PLATFORM}:\n{json.dumps(report, indent=2)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", required=True)
    parser.add_argument("--programs", type=Path, nargs="+", required=True)
    parser.add_argument("--libraries", type=Path, nargs="+", required=True, help="folders, in order")
    parser.add_argument("--compiled-in", type=Path, nargs="*", default=[], help="other projects' sources")
    parser.add_argument("--tree", type=Path, required=True, help="a folder to work in")
    parser.add_argument("--destination", type=Path, required=True)
    options = parser.parse_args()

    package = options.tree / "inferd_server"
    info = options.tree / f"inferd_server-{options.version}.dist-info"
    shutil.rmtree(options.tree, ignore_errors=True)
    shutil.copytree(HERE / "inferd_server", package, ignore=shutil.ignore_patterns("__pycache__"))
    for program in options.programs:
        copy = package / "bin" / program.name
        copy_stripped(program, copy)
        # conda's GCC adds its own folder, where another machine may have other libraries.
        output(PATCHELF, "--force-rpath", "--set-rpath", "$ORIGIN/../lib/inferd", copy)
    libraries = find_libraries(options.programs, options.libraries)
    for name, library in libraries.items():
        copy_stripped(library, package / "lib/inferd" / name)
    drop_new_cxx_versions(package / "lib/inferd/libdnnl.so.3")

    write_licences(info / "licenses", libraries | {source.name: source for source in options.compiled_in})
    licences = sorted(path.relative_to(info / "licenses") for path in info.rglob("*") if path.is_file())
    (info / "METADATA").write_text(
        METADATA.format(version=options.version) + "".join(f"License-File: {path}\n" for path in licences)
    )
    (info / "WHEEL").write_text(WHEEL)
    (info / "entry_points.txt").write_text(ENTRY_POINTS)

    output(sys.executable, "-m", "wheel", "pack", "--dest-dir", options.destination, options.tree)
    audit(options.destination / f"inferd_server-{options.version}-py3-none-{PLATFORM}.whl")


if __name__ == "__main__":
    main()
