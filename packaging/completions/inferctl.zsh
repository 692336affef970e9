#compdef inferctl inferd
# Commands and flags come from --help, and model names from the daemon.

local program=$words[1]
local -a subcommand choices
[[ $service == inferctl && $CURRENT -gt 2 ]] && subcommand=($words[2])

if [[ $PREFIX == -* ]]; then
    choices=(${(fu)"$($program $subcommand --help 2>/dev/null | grep -oE -- '--[a-z][a-z0-9-]+')"})
    compadd -a choices
elif [[ $service == inferctl && $CURRENT == 2 ]]; then
    choices=(${(f)"$($program --help | sed -nE 's/^  ([a-z][a-z-]*).*  /\1:/p')"})
    _describe command choices
elif [[ $CURRENT == 3 && $subcommand == (info|unload|run|embed|rerank|bench|explain) ]]; then
    choices=(${(f)"$($program list 2>/dev/null | sed '1d; s/  .*//')"})
    compadd -a choices
else
    _files
fi
