# shellcheck shell=bash
# Bash completion for inferctl.

# The program, then the value of --server if there is one.
_inferctl_models() {
    "$1" ${2:+--server "$2"} --timeout 1 models 2>/dev/null | sed '1d; s/  .*//'
}

# Offers the lines of its input that start with $1. Names are never evaluated, as compgen -W would.
_inferctl_offer() {
    local line
    while IFS= read -r line; do
        [[ $line == "$1"* ]] && COMPREPLY+=("$(printf %q "$line")")
    done
    return 0
}

_inferctl() {
    # Bash cuts words at "=" and ":", so join them again.
    local words=() word i joins=false
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        if ((${#words[@]})) && { $joins || [[ $word == [=:] ]]; }; then
            words[-1]+=$word
        else
            words+=("$word")
        fi
        [[ $word == [=:] ]] && joins=true || joins=false
    done
    local current=${words[-1]} command='' model='' server='' flag=''
    for ((i = 0; i < ${#words[@]} - 1; i++)); do
        word=${words[i]}
        if [[ $flag ]]; then
            [[ $flag == --server ]] && server=$word
            flag=''
            continue
        fi
        case $word in
        --server=*) server=${word#*=} ;;
        --server | --key-file | --timeout | --input | --output-dir | --concurrency | --seconds | --shape | --top | --threshold) flag=$word ;;
        -*) ;;
        *) [[ $command ]] && model=$word || command=$word ;;
        esac
    done
    [[ ! $flag && $current == --*=* ]] && flag=${current%%=*}

    COMPREPLY=()
    local flags=(--server --key-file --timeout --json --help --version)
    case $command in
    infer) flags+=(--input --output-dir) ;;
    classify) flags+=(--top) ;;
    detect) flags+=(--top --threshold) ;;
    bench) flags+=(--concurrency --seconds --shape --input --shm) ;;
    esac
    if [[ $flag == --output-dir ]]; then
        compopt -o dirnames
    elif [[ $flag == --input || $flag == --server || $flag == --key-file ]]; then
        compopt -o default
    elif [[ $flag ]]; then
        return 0
    elif [[ $current != -* && $model && ($command == classify || $command == detect) ]]; then
        compopt -o default
    elif [[ $current == -* || $model || $command == models ]]; then
        _inferctl_offer "$current" < <(printf '%s\n' "${flags[@]}")
    elif [[ $command ]]; then
        _inferctl_offer "$current" < <(_inferctl_models "${COMP_WORDS[0]}" "$server")
    else
        _inferctl_offer "$current" < <(printf '%s\n' models status load unload infer classify detect bench)
    fi
}

complete -F _inferctl inferctl
