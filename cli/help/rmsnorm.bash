# shellcheck shell=bash
# Bash completion for rmsnorm. The bash-completion package loads this file when it is first needed.
# Without that package, source it.
#
# It lists no commands or options. It asks `rmsnorm --complete`, which knows them.

# Splits the line up to the cursor into the array `words`, as the command would get them: without
# quotes or backslashes, and with ~/ expanded. Nothing is evaluated. Bash's own COMP_WORDS would not
# do, since it keeps the quotes, and cuts --flag=value and FILE:NAME into three.
_rmsnorm_split_line() {
    local line=${COMP_LINE:0:COMP_POINT} word='' quote='' has_word='' character i
    for ((i = 0; i < ${#line}; i++)); do
        character=${line:i:1}
        if [[ $character == "$quote" ]]; then
            quote=
        elif [[ $character == \\ && (-z $quote || $quote == \" && ${line:i+1:1} == [\"\\\$\`]) ]]; then
            i=$((i + 1))
            word+=${line:i:1}
        elif [[ -n $quote ]]; then
            word+=$character
        elif [[ $character == [\"\'] ]]; then
            quote=$character
        elif [[ $character == [[:space:]] ]]; then
            [[ -z $has_word ]] || words+=("$word")
            word='' has_word=''
            continue
        elif [[ -z $has_word && $character == \~ && ${line:i+1:1} == / ]]; then
            word=~
        else
            word+=$character
        fi
        has_word=yes
    done
    words+=("$word")
}

# $2 is the part of the last word that bash will replace.
_rmsnorm() {
    local words=() answer
    _rmsnorm_split_line
    COMPREPLY=()
    if [[ ${#words[@]} -gt 1 && (${words[-2]} == *[\<\>] || ${words[-1]} == *[\<\>\$]*) ]]; then
        compopt -o bashdefault -o default # a redirection or a variable is bash's own business
        return
    fi
    while IFS= read -r answer; do
        case $answer in
        +*) COMPREPLY+=("$2${answer#+}") ;;
        files) compopt -o default ;;
        esac
    done < <("${words[0]}" --complete "${words[@]:1}" 2>/dev/null </dev/null)
}

complete -F _rmsnorm rmsnorm
