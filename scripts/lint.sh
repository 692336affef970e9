#!/bin/bash
# Checks format, include direction, types and common faults. Usage: scripts/lint.sh [FILE...]
set -uo pipefail
cd "$(dirname "$0")/.." || exit

settings=$(make -s lint-settings) || exit
{ read -r venv && read -ra flags; } <<<"$settings"

if [ $# -gt 0 ]; then
    files=("$@")
else
    mapfile -t files < <(find . \( -name build -o -name .git -o -name '.*_cache' -o -name '*venv*' \) -prune \
        -o -type f -printf '%P\n' | sort)
fi

status=0
# check PATTERN XARGS-ARGUMENTS...: runs a tool on the files whose names match.
check() {
    printf '%s\n' "${files[@]}" | { grep -P "$1" || true; } | xargs -r -d '\n' "${@:2}" || status=1
}

check '\.[ch]$' clang-format --dry-run -Werror
check '\.[ch]$' "$venv/bin/python" scripts/check_includes.py
check '\.py$' "$venv/bin/ruff" format --check --quiet
check '\.py$' "$venv/bin/ruff" check --quiet
check '^(?!tests/).*\.py$' "$venv/bin/mypy" --no-error-summary
check '\.(sh|bash)$|^\.ci/run$|/(postinst|prerm|postrm)$' shellcheck
# shellcheck disable=SC2016 # The inner shell expands these.
check '\.c$' -P "$(nproc)" -I '{}' bash -c \
    'clang-tidy --quiet "$@" 2>&1 | grep -v "warnings\? generated"; exit "${PIPESTATUS[0]}"' - '{}' -- "${flags[@]}"

[ $status = 0 ] && echo "lint: clean"
exit $status
