#!/bin/bash
# Prints a manual page. The lines @OPTIONS@ and @COMMANDS@ of its template are filled from the program's own
# --help, so the two cannot disagree. Usage: write.sh TEMPLATE PROGRAM
set -euo pipefail
template=$1 program=$2

# An entry of --help is indented by two spaces. Its description follows a gap, or stands on deeper lines.
as_roff() {
    sed -E -e 's/\\/\\e/g; s/-/\\-/g; /^(Usage|usage):/d; /^$/d' \
        -e '/^  [^ ]/ { s/^  /.TP\n\\fB/; s/(  +|$)/\\fR\n\\\&/; s/\n\\&$//; b }' \
        -e '/^ / { s/^ +/\\\&/; b }' \
        -e 's/^/.PP\n\\\&/'
}

commands() {
    local name
    for name in $("$program" --help | sed -n 's/^  \([a-z][a-z-]*\).*/\1/p'); do
        "$program" "$name" --help | sed -n 's/-/\\-/g; s/^[Uu]sage: */.SS /p'
        "$program" "$name" --help | grep -vE '^  (-., )?--(socket|json|help|version)\b|^[A-Z][a-z]*:$' | as_roff
    done
}

while IFS= read -r line; do
    case $line in
    @OPTIONS@) "$program" --help | sed -n '/^  -/,$p' | grep -vE '^Exit status|COMMAND --help' | as_roff ;;
    @COMMANDS@) commands ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$template"
