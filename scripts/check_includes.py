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

# Libraries that stay behind one layer.
CONFINED = {
    "dnnl": ("engine/dnnl/",),
    "oneapi/": ("engine/dnnl/",),
    "oniguruma.h": ("text/",),
    "uv.h": ("daemon/", "client/inferctl/"),
    "systemd/": ("daemon/",),
    "sys/socket.h": ("proto/", "daemon/", "client/"),
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def violations(path: str, text: str) -> Iterator[str]:
    layer = max((prefix for prefix in MAY_INCLUDE if path.startswith(prefix)), key=len, default=None)
    if layer is None:
        return
    for number, line in enumerate(text.splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        quote, header = match.groups()
        if quote == '"':
            if ".." in header or not header.startswith((layer, *MAY_INCLUDE[layer])):
                yield f"{path}:{number}: {layer} may not include {header} (includes start at the root)"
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
