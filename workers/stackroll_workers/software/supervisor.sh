# Runs a program on a server at most once, and tells anyone who asks how it ended. For any POSIX shell.
#
# The request is on standard input, one escaped value to a line, in the order that `runs.py` writes them.
# Nothing is done until all of it has arrived. The record of a run is a folder:
#
#   started     made exclusively, by the one supervisor that may run the program
#   exit        the exit code
#   late        the time ran out
#   supervisor  a FIFO that the supervisor holds open, from before `started` until after `exit`
#   program     a FIFO that the program holds open too
#   timer       a FIFO that `sleep` holds open
#
# A read from a FIFO ends when its last holder has gone. So "is it running?" is a question for the kernel,
# which stays right after a kill or a reboot, and the wait needs no polling.

read_value() {
    IFS= read -r value || exit
    case $value in *\\*)
        value=$(printf '%b.' "$value")
        value=${value%.}
    esac
}

await_holders() {
    # Opening a FIFO to read would block, were it not open for writing at that moment.
    exec 7<>"$1" 6<"$1" 7>&-
    read -r _ <&6
}

claim() {
    set -C
    { echo $$ >"$run/started"; } 2>/dev/null
    claimed=$?
    set +C
    return $claimed
}

# The server keeps the time, so that a program is stopped even if its worker never comes back.
start_timer() {
    trap '' TERM
    exec 7<>"$run/timer" 6<"$run/timer"
    sleep $((seconds - 1)) >&7 2>&1 8>&- 9>&- &
    timer=$!
    exec 7>&-
    {
        read -r _ <&6
        # The last second. A shutdown kills one process after another, and must not pass for a timeout.
        sleep 1
        echo >"$run/late"
        kill -TERM 0
        sleep 2
        kill -KILL 0
    } >/dev/null 2>&1 8>&- 9>&- &
    alarm=$!
    exec 6<&-
    trap : HUP TERM
}

# Its arguments are the name and the text of each file, and then the variables.
supervise() {
    if [ -e "$step-settled" ]; then
        rm -rf "$run"
        echo "a later attempt has taken over"
        exit 1
    fi
    mkdir "$run/files" || exit
    while [ "$files" -gt 0 ]; do
        printf %s "$2" >"$run/files/$1" || exit
        shift 2
        files=$((files - 1))
    done
    [ "$mode" = repeatable ] || sync "$run/started" "$run" "$root" "${root%/*}" 2>/dev/null || sync
    set -- "$@" "STACKROLL_FILES=$run/files" "heat_outputs_path=$run/output"
    start_timer
    (cd && eval "export \"\$@\"; exec $command") </dev/null >"$run/stdout" 2>"$run/stderr" 8>&-
    echo $? >"$run/exit"
    [ -e "$run/started" ] && [ ! -e "$run/late" ] && kill -KILL "$alarm" "$timer"
    rm -rf "$run/files"
}

next_part() {
    printf '\n%s\n' "$boundary"
}

report() {
    next_part
    if [ -e "$run/late" ]; then printf late; elif read -r code <"$run/exit"; then printf %s "$code"; fi
    for stream in stdout stderr; do
        next_part
        [ -s "$run/$stream" ] && tail -c "$stream_bytes" "$run/$stream"
        next_part
        [ -s "$run/$stream" ] && wc -c <"$run/$stream"
    done
    for name in $outputs; do
        next_part
        [ -f "$run/output.$name" ] && printf + && head -c "$output_bytes" "$run/output.$name"
    done
    next_part
}

read_value; mode=$value
read_value; root=${value:-${XDG_STATE_HOME:-$HOME/.local/state}/stackroll/runs}
read_value; step=$root/$value

case $mode in
    settle) : >"$step-settled" && exec rm -rf "$step".*; exit ;;
    forget) exec rm -rf "$step".* ;;
esac

read_value; run=$step.$value
for setting in command seconds boundary stream_bytes output_bytes outputs files variables; do
    read_value
    eval "$setting=\$value"
done
set --
while [ $# -lt $((2 * files + variables)) ]; do
    read_value
    set -- "$@" "$value"
done

mkdir -p -m 700 "$root" "$run" || exit
[ -p "$run/timer" ] || problem=$(mkfifo "$run/supervisor" "$run/program" "$run/timer" 2>&1)
[ -p "$run/timer" ] || { echo "$problem"; exit 1; }
exec 8<>"$run/supervisor" 9<>"$run/program"
[ "$mode" != collect ] && claim && supervise "$@"
exec 8>&- 9>&-
await_holders "$run/supervisor"
[ -s "$run/exit" ] || await_holders "$run/program"
report 2>/dev/null
