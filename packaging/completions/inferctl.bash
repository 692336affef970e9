# Completion for inferd and inferctl. Commands and flags come from --help, and model names from the daemon.

_inferd_complete() {
    local program=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local command=() choices choice
    [[ $program == *inferctl && $COMP_CWORD -gt 1 ]] && command=("${COMP_WORDS[1]}")

    if [[ $word == -* ]]; then
        choices=$("$program" "${command[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z0-9-]+' | sort -u)
    elif [[ $previous =~ ^--[a-z-]+$ ]]; then
        choices=$("$program" "${command[@]}" --help 2>/dev/null |
            sed -nE "s/^  $previous ([a-z0-9]+(\|[a-z0-9]+)+).*/\1/p" | tr '|' '\n')
    elif [[ $program == *inferctl && $COMP_CWORD == 1 ]]; then
        choices=$("$program" --help | sed -n 's/^  \([a-z][a-z-]*\).*/\1/p')
    elif [[ $COMP_CWORD == 2 && ${command[0]:-} =~ ^(info|unload|run|embed|rerank|bench|explain)$ ]]; then
        choices=$("$program" list 2>/dev/null | sed '1d; s/  .*//')
    fi

    # Not compgen -W, which would expand a model's name as shell code. With no match, bash offers files.
    COMPREPLY=()
    while IFS= read -r choice; do
        [[ -z $choice || $choice != "$word"* ]] || COMPREPLY+=("$(printf %q "$choice")")
    done <<<"${choices:-}"
}

complete -o default -F _inferd_complete inferd inferctl
