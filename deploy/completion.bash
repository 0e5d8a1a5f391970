# shellcheck shell=bash
# Completes krylovd and krylovctl from their own help texts. Where it offers nothing, bash completes file names.

# The solver's options as NAME VALUE..., from a local daemon's table.
_krylovd_options() {
    krylovd --list-options 2>/dev/null | awk -F ' *[|] *' '/^[|] `/ {
        gsub(/`/, "", $2); sub(/( or |^)a .*/, "", $4); gsub(/,/, "", $4); print $2, $4 }'
}

_krylovd_option_values() {
    _krylovd_options | awk -v name="$1" '$1 == name { $1 = ""; print }'
}

_krylovd_words() {
    local help=("$1") word=$2 previous=$3 before=${COMP_WORDS[*]:0:COMP_CWORD}
    [[ ${1##*/} == krylovd ]] || help+=("${COMP_WORDS[1]}")
    # Bash makes a word of each '='.
    [[ ${COMP_WORDS[COMP_CWORD]} != = ]] || before+=" ="
    if [[ ${1##*/} == krylovctl ]] && ((COMP_CWORD == 1)); then
        "$1" --help | awk '/^  [a-z]/ { print $1 } END { print "--help --version" }'
    elif [[ $before =~ --set\ ([a-z_.]+)\ =$ || $before =~ --(method|pc)(\ =)?$ ]]; then
        _krylovd_option_values "${BASH_REMATCH[1]}"
    elif [[ $previous == --set ]]; then
        _krylovd_options | sed 's/ .*/=/'
    elif [[ $before =~ --device(\ =)?$ ]]; then
        echo auto gpu cpu
    elif [[ $word == -* ]]; then
        "${help[@]}" --help 2>/dev/null | sed -nE 's/^  (-., )?(--[a-z0-9-]+).*/\2/p'
    elif [[ $previous == --model || $previous == generate ]]; then
        "$1" generate --help | awk 'models { print $1 } /^Models:/ { models = 1 }'
    else
        "${help[@]}" --help 2>/dev/null | awk -v flag="$previous" '$1 == flag && gsub(/[|]/, " ", $2) { print $2 }'
    fi
}

_krylovd() {
    mapfile -t COMPREPLY < <(compgen -W "$(_krylovd_words "${1/#\~/$HOME}" "$2" "$3")" -- "$2")
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace 2>/dev/null
}

complete -o default -F _krylovd krylovd krylovctl
