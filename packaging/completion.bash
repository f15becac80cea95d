# Bash completion for dwell. Commands and options come from its own help.
# shellcheck shell=bash

_dwell() {
    local word=${COMP_WORDS[COMP_CWORD]} dwell=${COMP_WORDS[0]} choices index
    for ((index = 2; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- ]]; then
            ! declare -F _command_offset >/dev/null || _command_offset $((index + 1))
            return
        fi
    done
    if ((COMP_CWORD == 1)); then
        choices=$("$dwell" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
    elif [[ $word == -* ]]; then
        # Every option takes one dash or two. Offer it with as many as were typed.
        local dashes='\1'
        [[ $word == - ]] || dashes=${word%%[!-]*}
        choices=$("$dwell" "${COMP_WORDS[1]}" --help 2>/dev/null |
            sed -n "s/^  \(--*\)\([A-Za-z_-]*\).*/$dashes\2/p")
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word")
}

complete -o default -o bashdefault -F _dwell dwell
