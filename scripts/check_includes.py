"""Checks that includes point one way between the layers. Usage: check_includes.py FILE..."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each layer may include besides itself. The longest matching prefix decides.
MAY_INCLUDE = {
    "base/": (),
    "mem/": ("base/",),
    "engine/": ("base/", "mem/"),
    "proto/": ("base/", "mem/"),
    "text/": ("base/", "mem/"),
    "daemon/": ("base/", "mem/", "proto/", "text/", "engine/engine.h"),
    "client/include/": (),
    "client/examples/": ("client/include/",),
    "client/lib/": ("base/", "mem/", "proto/", "client/include/"),
    "client/inferctl/": ("base/", "mem/", "proto/", "text/", "client/", "engine/engine.h"),
}

# Within these folders, a part may include only itself and those before it. "*" is the loose files.
ORDER = {
    "engine/": "core kernels cache dnnl methods ir ops plan engine.h exec passes onnx load",
    "engine/kernels/": "simd map copy reduce quantize norm gemm conv attention signal forest",
    "engine/ops/": "* elementwise movement indexing reduce quantized norm product attention conv image "
    "recurrent signal control strings ml",
    "daemon/": "host json config access sched loop models call repository net metrics api app",
    "daemon/api/": "* native triton http kserve text grpc",
    "proto/": "npy native http text triton kserve grpc",
}

# Libraries that stay behind one layer.
CONFINED = {
    "dnnl": ("engine/dnnl/", "engine/core/cpu.c"),
    "oneapi/": ("engine/dnnl/",),
    "nghttp2/": ("daemon/api/grpc/",),
    "oniguruma.h": ("base/oniguruma.",),
    "uv.h": ("daemon/", "client/inferctl/"),
    "systemd/": ("daemon/",),
    "sys/socket.h": ("proto/", "daemon/", "client/"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def place(folder: str, path: str) -> int | None:
    """Where a path below `folder` comes in its order, or None if it has no place."""
    parts = ORDER[folder].split()
    name, slash, _ = path.removeprefix(folder).partition("/")
    if not slash and name not in parts:
        name = "*"
    return parts.index(name) if name in parts else None


def reaches_up(path: str, header: str) -> bool:
    return any(
        (place(folder, header) or 0) > (place(folder, path) or 0)
        for folder in ORDER
        if path.startswith(folder) and header.startswith(folder)
    )


def violations(path: str, text: str) -> Iterator[str]:
    layer = max((prefix for prefix in MAY_INCLUDE if path.startswith(prefix)), key=len, default=None)
    if layer is None:
        return
    for folder in ORDER:
        if path.startswith(folder) and place(folder, path) is None:
            yield f"{path}: has no place in the order of {folder}, which is in {Path(__file__).name}"
    for number, line in enumerate(text.splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        quote, header = match.groups()
        if quote == '"':
            if ".." in header or not header.startswith((layer, *MAY_INCLUDE[layer])):
                yield f"{path}:{number}: {layer} may not include {header} (includes start at the root)"
            elif reaches_up(path, header):
                yield f"{path}:{number}: {header} is in a later folder"
            continue
        for library, layers in CONFINED.items():
            if header.startswith(library) and not path.startswith(layers):
                yield f"{path}:{number}: <{header}> belongs in {' or '.join(layers)}"


def main(paths: list[str]) -> int:
    found = [message for path in paths for message in violations(path, Path(path).read_text())]
    for message in found:
        print(message)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
