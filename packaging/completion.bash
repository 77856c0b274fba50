# shellcheck shell=bash
# Bash completion for mpirr. Subcommands, options and engines come from its --help, so the two cannot disagree.

_mpirr() {
  local program=$1 word=$2 previous=$3 choices
  COMPREPLY=()
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  if ((COMP_CWORD == 1)); then
    choices="$("$program" --help 2>/dev/null | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p') --help --version"
  elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
    return
  elif [[ $previous == --engine ]]; then
    choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^ *--engine \([a-z|]*\).*/\1/p' | tr '|' ' ')
  elif [[ $previous == --at ]]; then
    choices="end nan call:"
  elif [[ $word == -* ]]; then
    choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^ *\(-[a-z], *\)\?\(--[a-z-]*\).*/\2/p')
  else
    return # To file names.
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
  if [[ ${COMPREPLY[*]} == call: ]]; then compopt -o nospace 2>/dev/null; fi
}

complete -o default -F _mpirr mpirr
