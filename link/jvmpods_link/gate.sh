# PID 1 of the task container. Its arguments are the folder shared with the sidecar, then the java command.
run=$1
shift
pause() { sleep "$1" 2>/dev/null || "$run/busybox" sleep "$1" 2>/dev/null || sleep 1; }

trap 'exit 143' TERM INT
until [ -p "$run/control" ]; do pause 0.01; done
exec 4>"$run/gate" 3<"$run/control"
read -r word comm logs <&3 && [ "$word" = START ] || exit 143

echo started >&4
"$@" "--comm=$comm" "--logs=$logs" </dev/null >"$run/stdout" 2>"$run/stderr" 3<&- 4>&- &
jvm=$!
# -1 reaches the JVM's children too, but is safe only in a PID namespace of our own.
if [ $$ = 1 ]; then all=-1; else all=$jvm; fi
trap 'kill -TERM $all 2>/dev/null' TERM INT

(
  trap '' TERM INT
  while read -r word; do kill "-$word" $all; done
  # End of file: the sidecar has died.
  kill -TERM $all
  pause 4
  kill -KILL $all
) <&3 4>&- 2>/dev/null &

# A trapped signal ends wait early.
while :; do
  wait $jvm
  code=$?
  kill -0 $jvm 2>/dev/null || break
done 2>/dev/null
echo "exited $code" >&4
exit $code
