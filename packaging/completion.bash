# shellcheck shell=bash disable=SC2154
# Bash completion for bpftrace-otf2. The build puts the tables from --generate-completion before this text.
# _bpftrace_otf2_table maps SUBCOMMAND:OPTION to the option's value as --help shows it.

_bpftrace_otf2_offer() {
    local choices word
    read -rd '' -a choices <<<"$1"
    for word in "${choices[@]}"; do
        [[ $word == "$cur"* ]] && COMPREPLY+=("$word")
    done
}

_bpftrace_otf2_value() {
    case $1 in
    *'|'*) _bpftrace_otf2_offer "${1//[][=|]/ }" ;;
    DIR) _filedir -d ;;
    FILE* | PATH*) _filedir ;;
    USER) _bpftrace_otf2_offer "$(compgen -u)" ;;
    CLOCK) _bpftrace_otf2_offer "$("${words[0]}" --list-clockids 2>/dev/null)" ;;
    EVENT*) _bpftrace_otf2_offer "$("${words[0]}" --list-events 2>/dev/null | awk '/^  [^ ]/ { print $1 }')" ;;
    PID*)
        local earlier=${cur%"${cur##*,}"} pids=(/proc/[0-9]*)
        _bpftrace_otf2_offer "${pids[*]/#\/proc\//$earlier}"
        ;;
    esac
}

_bpftrace_otf2_options() {
    local key
    for key in "${!_bpftrace_otf2_table[@]}"; do
        [[ $key == "$subcommand:--"* && $key == "$subcommand:$cur"* ]] && COMPREPLY+=("${key#*:}")
    done
}

# Whether the option $1 takes the word $2 as its value. An optional value is taken only if it is a choice.
_bpftrace_otf2_takes() {
    local value=${_bpftrace_otf2_table[$subcommand:$1]-}
    [[ $1 == -* && $value && ($value != '['* || ${value//[][=]/|} == *"|$2|"*) ]]
}

# Sets `start` to where the recorded command begins, if that is before the cursor or follows --.
_bpftrace_otf2_find_command() {
    local index
    for ((index = 1; index < cword; index++)); do
        if [[ ${words[index]} == -- ]]; then
            start=$((index + 1)) && return
        elif [[ ${words[index]} != -* ]]; then
            start=$index && return
        elif _bpftrace_otf2_takes "${words[index]}" "${words[index + 1]}"; then
            ((index++))
        fi
    done
    return 1
}

# _command_offset counts in COMP_WORDS, which bash also splits at = and :.
_bpftrace_otf2_command() {
    local before offset=0
    printf -v before %s "${words[@]:0:$1}"
    while [[ $before && $offset -lt $COMP_CWORD ]]; do
        before=${before#"${COMP_WORDS[offset++]}"}
    done
    _command_offset $offset
}

_bpftrace_otf2() {
    # shellcheck disable=SC2034
    local cur prev words cword split subcommand='' start
    _init_completion -s -n : || return
    if ((cword > 1)) && [[ ${words[1]} && " $_bpftrace_otf2_subcommands" == *" ${words[1]} "* ]]; then
        subcommand=${words[1]}
    fi

    if [[ ! $subcommand ]] && _bpftrace_otf2_find_command; then
        _bpftrace_otf2_command "$start"
    elif $split || _bpftrace_otf2_takes "$prev" "$cur"; then
        _bpftrace_otf2_value "${_bpftrace_otf2_table[$subcommand:$prev]-}"
        __ltrim_colon_completions "$cur"
    elif [[ $cur == -* ]]; then
        _bpftrace_otf2_options
    elif [[ $subcommand ]]; then
        [[ ${_bpftrace_otf2_table[$subcommand:usage]} ]] && _filedir -d
    elif ((cword == 1)) && [[ ! $cur ]]; then
        _bpftrace_otf2_offer "$_bpftrace_otf2_subcommands"
    else
        _bpftrace_otf2_command "$cword"
        ((cword == 1)) && _bpftrace_otf2_offer "$_bpftrace_otf2_subcommands"
    fi
    return 0
}

complete -F _bpftrace_otf2 bpftrace-otf2
