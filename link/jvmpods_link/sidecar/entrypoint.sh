# shellcheck shell=sh disable=SC2034,SC2317,SC2329
# PID 1 of the task container. It decides nothing: each line from the sidecar calls one of these functions.
# Its arguments are the folder shared with the sidecar, the seconds from TERM to KILL, and the java command.
run=$1 grace=$2 target='' signalled='' IFS=' ' PATH=$PATH:/usr/bin:/bin newline='
'
pause() { sleep "$1" 2>/dev/null || "$run/busybox" sleep "$1" 2>/dev/null || sleep 1; }

# Sends a command's output to a FIFO. It runs in the background, so that a hung mount cannot delay a signal.
ask() { (exec </dev/null >"$run/$1" 3<&- 4>&-; shift; "$@") & }
show() { for file; do [ ! -e "$file" ] || cat -- "$file" 2>&1; printf '\0'; done; }
locate() { for file; do [ -f "$file" ] && [ -x "$file" ] && printf '%s\0' "$file" && break; done; }
succeeds() { ("$@") >/dev/null && echo yes; }
# Starts no process, since a JVM that needs a thread dump may have taken the last.
# The FIFO must neither wait for a reader nor count us as one, or a sidecar that has left would block us for good.
threads() {
  exec 5<>"$run/$1"; exec 6>"$run/$1"; exec 5<&-
  for file in /proc/[0-9]*/task/*/stat; do read -r line <"$file" && echo "$file $line" >&6; done
  exec 6>&-
}
# Succeeds if a process has outlived the script that started it, and so has become a child of PID 1.
orphans() {
  read -r _ runner <"$run/child"
  for file in /proc/[0-9]*/stat; do
    read -r line <"$file" || continue
    # shellcheck disable=SC2086
    set -- "${line%% *}" ${line##*) }
    [ "$3" != $$ ] || [ "$2" = Z ] || [ "$1" = "$obeyer" ] || [ "$1" = "$runner" ] || return 0
  done
  return 1
}
aim() { target=$1; }
signal() { signalled=1; kill "-$1" "$target"; }
# Takes variables, then --, then a command. The values stay off every command line, which audit logs record.
launch() {
  while [ "$1" != -- ]; do export "${1?}"; shift; done 2>/dev/null
  shift
  exec "$@"
}

obey() {
  trap '' TERM INT PIPE
  read -r obeyer _ </proc/self/stat
  while IFS='' read -r line; do eval "$line"; done
  # The sidecar has gone, so nobody else will stop the JVM or read its exit code.
  [ "$target" = -1 ] || read -r target _ <"$run/child"
  [ -n "$signalled" ] || signal TERM
  { pause "$grace"; signal KILL; } &
  while read -r word code <&4 && [ "$word" != left ]; do :; done
  while orphans; do pause 0.2; done
  exit "$code"
}
run_commands() {
  trap : TERM INT
  code=143
  while IFS='' read -r line; do
    (
      read -r pid _ _ runner _ </proc/self/stat && echo "started $pid" >&4 && echo "$pid $runner" >"$run/child"
      exec </dev/null >&5 2>&6 3<&- 4>&- 5>&- 6>&-
      eval "$line"
    )
    code=$?
    echo "exited $code" >&4
  done
  echo "left $code" >&4
}

trap 'exit 143' TERM INT
cat "/proc/$$/environ" >/dev/null || exit 127
# Polling takes CPU from the sidecar, so that is left for an image with no mkfifo.
if [ ! -p "$run/control" ] && mkfifo -m 622 "$run/wake" 2>/dev/null; then
  { [ -p "$run/control" ] || read -r line; } <>"$run/wake"
fi
until [ -p "$run/control" ]; do pause 0.01; done
exec 4<>"$run/status" 3<"$run/control"
# What & starts ignores INT and QUIT for good, as do its children. This gets away by killing its parent instead.
{ (read -r pid _ </proc/self/stat; (kill -KILL "$pid"; run_commands); :) \
  <"$run/commands" 5>"$run/stdout" 6>"$run/stderr"; :; } 2>/dev/null
obey <&3 2>/dev/null &
trap 'signalled=1; echo signalled >&4' TERM INT
echo "pid $$" >&4
# A trapped signal ends wait early.
while signalled=''; wait $!; code=$?; [ -n "$signalled" ] && [ $code -gt 128 ]; do :; done
exit "$code"
