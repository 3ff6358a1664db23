# shellcheck shell=bash
# bash makes three words of --option=VALUE, and one of a list, so the generated function needs help.
_fatcc_with_values() {
  local word=${COMP_WORDS[COMP_CWORD]} before=$((COMP_CWORD - 1)) list=
  [ "$word" = = ] && word=
  [ "${COMP_WORDS[before]}" = = ] && before=$((before - 1))
  case ${COMP_WORDS[before]} in
    --offload-arch | --target | --gpu | --keep)
      [[ $word = *,* ]] && list=${word%,*},
      mapfile -t COMPREPLY < <(compgen -P "$list" -W "@GPUS@" -- "${word##*,}")
      ;;
    *) _fatcc "$@" ;;
  esac
}
complete -F _fatcc_with_values -o bashdefault -o default fatcc
