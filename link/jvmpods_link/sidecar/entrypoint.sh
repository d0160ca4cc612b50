# PID 1 of the task container. Its arguments are the folder shared with the sidecar, the seconds from TERM
# to KILL, and then the java command.
run=$1 grace=$2 signalled= PATH=$PATH:/usr/bin:/bin
shift 2
pause() { sleep "$1" 2>/dev/null || "$run/busybox" sleep "$1" 2>/dev/null || sleep 1; }
trap 'exit 143' TERM INT

# Defaults for what neither the image nor the pod has set. A runtime gives an unknown user the home /.
export TZ="${TZ-UTC}"
[ "${HOME:-/}" != / ] || export HOME=/tmp
[ -n "$LC_ALL$LC_CTYPE$LANG" ] || export LANG=C.UTF-8
# The sidecar serves this file to the C library, since /etc is read-only.
id -un >/dev/null 2>&1 || {
  cat /etc/passwd
  # The line Uid comes just before Gid. Asking id would take two more processes.
  while read -r jvmpods_word jvmpods_id jvmpods_line && [ "$jvmpods_word" != Gid: ]; do
    jvmpods_uid=$jvmpods_id
  done </proc/self/status
  printf '\n%s\n' "jvmpods:x:$jvmpods_uid:$jvmpods_id::$HOME:/bin/sh"
} >"$run/passwd" 2>/dev/null

# Only the pod can see the options that come from the image, a ConfigMap or a webhook.
case " $JAVA_TOOL_OPTIONS $JDK_JAVA_OPTIONS $_JAVA_OPTIONS" in
  *-Xmx* | *-XX:MaxRAM* | *-XX:MaxHeapSize* | *-XX:VMOptionsFile* | *-XX:Flags* | *" @"*) heap= ;;
  # A percentage, unlike -Xmx, makes room for a larger initial heap.
  *-Xms* | *-XX:InitialHeapSize*) heap=-XX:MaxRAMPercentage=70 ;;
  *) JVMPODS_DEFAULT_HEAP= ;;
esac
[ -z "$JVMPODS_DEFAULT_HEAP" ] || for word; do
  shift
  if [ "$word" = "${JVMPODS_DEFAULT_HEAP-/}" ]; then
    unset JVMPODS_DEFAULT_HEAP
    set -- "$@" $heap
  else
    set -- "$@" "$word"
  fi
done

# Our flag comes first, but the JVM reads these variables, and a file of flags, even before that.
set -f
on_oom=-XX:+ExitOnOutOfMemoryError options="$JAVA_TOOL_OPTIONS $JDK_JAVA_OPTIONS" java= jvmpods_java= jvmpods_classpath=
for word in $options; do
  case $word in
    @*) options=$options$(cat "${word#@}" 2>/dev/null) ;;
    -XX:VMOptionsFile=* | -XX:Flags=*) options=$options$(cat "${word#*=}" 2>/dev/null) ;;
  esac
done
for word; do
  case $word in -XX:Flags=*) options=$options$(cat "${word#*=}" 2>/dev/null) ;; esac
done
for word; do
  shift
  if [ "$word" != "${on_oom:-/$word}" ]; then
    [ "$java" != -classpath ] || jvmpods_classpath=$word
    java=$word
    set -- "$@" "$word"
    continue
  fi
  case $options in *ExitOnOutOfMemoryError*) ;; *) set -- "$@" $on_oom ;; esac
  # The GC log tells the sidecar the peak heap. Java 8 and OpenJ9 do not know this flag.
  on_oom= java=$(readlink -f "$(command -v "$java")" 2>/dev/null)
  if [ -f "${java%/*}/../lib/modules" ] && [ ! -d "${java%/*}/../lib/j9vm" ]; then
    set -- "$@" "-Xlog:gc,gc+exit*:file=$run/gc:none:filecount=0"
    jvmpods_java=$java
  fi
done

# A shell drops variables such as a.b and changes others, so env puts those back from the kernel's copy.
# The rest stay off the command line, which audit logs record. The byte 377 is in no UTF-8 text.
original=$(LC_ALL=C tr '\0' '\377' </proc/$$/environ) || exit 127
IFS=$(printf '\377') restored=
for entry in $original; do
  name=${entry%%=*}
  case $name in
    JVMPODS_DEFAULT_HEAP | LANG | HOME) continue ;;
    PWD | OLDPWD | SHLVL | _ | name | entry | restored | [0-9]* | *[!A-Za-z0-9_]*) ;;
    *) eval "[ \"\$name=\$$name\" != \"\$entry\" ]" || continue ;;
  esac
  restored=$restored$entry$IFS
done

# For the sidecar's JavaRuntime, which decides about a class archive.
describe_runtime() (
  set +f
  IFS=: home=${jvmpods_java%/*}/..
  cat "$home/release" /proc/self/mountinfo
  printf '\0'
  [ -z "$jvmpods_java" ] || stat -Lc '%i %Z' "$home/lib/server/classes.jsa"
  printf '\0'
  stat -Lc '%s %Y %Z %F:%n' $jvmpods_classpath
  printf '\0%s' $$ "$options" "$_JAVA_OPTIONS" "$@"
)

# Polling takes CPU from the sidecar, so that is left for an image with no mkfifo.
if [ ! -p "$run/control" ] && mkfifo -m 622 "$run/wake" 2>/dev/null; then
  { [ -p "$run/control" ] || read -r jvmpods_word; } <>"$run/wake"
fi
until [ -p "$run/control" ]; do pause 0.01; done
exec 4>"$run/status" 3<"$run/control"
[ ! -p "$run/runtime" ] || describe_runtime "$@" >"$run/runtime" 2>/dev/null
IFS=' ' read -r jvmpods_word jvmpods_comm jvmpods_logs <&3 && [ "$jvmpods_word" = START ] || exit 143
exec 5>"$run/stdout" 6>"$run/stderr"
jvmpods_own_words=5
if [ -f "$run/archive.flags" ]; then
  IFS= read -r jvmpods_line <"$run/archive.flags"
  jvmpods_word=$1 jvmpods_own_words=4
  shift
  set -- "$jvmpods_word" $jvmpods_line "$@"
fi

start() {
  env -u PWD -u OLDPWD -u SHLVL -u _ -u JVMPODS_DEFAULT_HEAP -- $restored "$@" \
    </dev/null >&5 2>&6 3<&- 4>&- 5>&- 6>&- &
  jvmpods_jvm=$!
  # The kubelet and the sidecar may both ask, and Apache's SDK takes a second TERM as "exit now".
  trap '[ -n "$signalled" ] || { signalled=1; signal TERM; }' TERM INT
}
# A trapped signal ends wait early.
await() {
  while :; do
    wait $jvmpods_jvm
    jvmpods_code=$?
    kill -0 $jvmpods_jvm 2>/dev/null || break
  done 2>/dev/null
}
# -1 reaches the JVM's children too, but is safe only in a PID namespace of our own.
signal() { if [ $$ = 1 ]; then kill "-$1" -1; else kill "-$1" $jvmpods_jvm; fi 2>/dev/null; }
# Sends QUIT to the HotSpot JVM that is this process or, under a wrapper, below it. With -Xrs nothing handles it.
dump_threads() {
  hotspot= handled=
  for thread in /proc/$1/task/*; do
    read -r thread <"$thread/comm"
    case $thread in "VM Thread") hotspot=1 ;; "Signal Dispatch") handled=1 ;; esac
  done
  [ -z "$hotspot" ] || { [ -n "$handled" ] && kill -QUIT "$1"; return; }
  for process in /proc/[0-9]*; do
    read -r stat <"$process/stat" || continue
    case ${stat##*") "} in ?" $1 "*) dump_threads "${process#/proc/}" && return ;; esac
  done
  return 1
}
# Takes a folder, and files in it. It is this container's cgroup if it has us, and none from outside, shown as 0.
report_cgroup() {
  jvmpods_folder=/sys/fs/cgroup/$1 jvmpods_own=
  shift
  [ $$ = 1 ] && [ -r "$jvmpods_folder/cgroup.procs" ] || return
  while read -r jvmpods_line; do
    case $jvmpods_line in 0) return ;; 1) jvmpods_own=1 ;; esac
  done <"$jvmpods_folder/cgroup.procs"
  [ -z "$jvmpods_own" ] || for jvmpods_file; do
    [ ! -r "$jvmpods_folder/$jvmpods_file" ] || while read -r jvmpods_line; do
      echo "cgroup $jvmpods_file $jvmpods_line"
      case $jvmpods_line in "file "* | "cache "*) break ;; esac
    done <"$jvmpods_folder/$jvmpods_file"
  done
}

echo started >&4
start "$@" $jvmpods_comm $jvmpods_logs
(
  trap '' TERM INT
  while read -r word; do
    case $word in
      TERM) kill -TERM $$ ;;
      DUMP)
        set +f
        [ ! -f "$run/pid" ] || read -r jvmpods_jvm <"$run/pid"
        dump_threads "$jvmpods_jvm" || { echo no-dump >"$run/status" & }
        ;;
      *) signal KILL ;;
    esac
  done
  # End of file: the sidecar has died.
  kill -TERM $$
  pause "$grace"
  signal KILL
) <&3 4>&- 5>&- 6>&- 2>/dev/null &
await

# A job's launcher has asked for a new JVM. Its own words at the end give way to the job's, but for the boot
# class path where a class archive needs that.
if [ -e "$run/restart" ]; then
  jvmpods_keep=$(($# - jvmpods_own_words)) restored=$restored$(cat "$run/restart.env")
  for jvmpods_word; do
    shift
    [ $((jvmpods_keep -= 1)) -lt 0 ] || set -- "$@" "$jvmpods_word"
  done
  set -- "$@" $(cat "$run/restart")
  : >"$run/restart" 2>"$run/restart.env"
  trap 'exit 143' TERM INT
  [ -z "$signalled" ] || exit 143
  start "$@"
  echo $jvmpods_jvm >"$run/pid"
  await
fi
# Read here, as the job's own user and with its own view of any link. The worker refuses what is cut short.
if [ "$jvmpods_code" = 0 ] && [ -p "$run/xcom" ] && [ -e /airflow/xcom/return.json ]; then
  head -c 16777217 /airflow/xcom/return.json >"$run/xcom" 2>&1
fi
{
  report_cgroup . memory.peak memory.max memory.stat cpu.stat cpu.max
  report_cgroup memory memory.max_usage_in_bytes memory.limit_in_bytes memory.stat
  report_cgroup cpu cpu.stat cpu.cfs_quota_us cpu.cfs_period_us
  report_cgroup cpuacct cpuacct.usage
} >&4 2>/dev/null
if [ "$jvmpods_code$signalled" != 0 ] || [ ! -f "$run/archive.args" ]; then
  echo "exited $jvmpods_code $signalled" >&4
  exit $jvmpods_code
fi

# The task is over, so its processes and streams end as if we had exited. The sidecar's own exit ends us.
trap '' TERM INT
signal KILL
exec 5>&- 6>&- >/dev/null 2>&1
echo "exited 0" >&4
if read -r jvmpods_word <&3 && [ "$jvmpods_word" = ARCHIVE ]; then
  {
    unset JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS
    "$jvmpods_java" $(cat "$run/archive.args") && "$jvmpods_java" $(cat "$run/check.args")
    echo "archived $?" >&4
  } </dev/null 3<&- &
  read -r jvmpods_word <&3
fi
exit 0
