# shellcheck shell=bash
# Comes before each page's commands.
set -eu
unset XDG_CONFIG_HOME
daemon=

end_daemon() {
    if [[ $daemon ]] && kill "$daemon" 2>/dev/null; then
        wait "$daemon" || true
    fi
}
trap end_daemon EXIT

# Runs a daemon in the background, in place of the one before it.
serve() {
    end_daemon
    [[ $* == *--listen* ]] || set -- "$@" --listen "$FREE_ADDRESS"
    : >daemon.log
    "$@" >daemon.log 2>&1 &
    daemon=$!
    until grep -q 'listening on' daemon.log; do
        kill -0 "$daemon" || { cat daemon.log && return 1; }
        sleep 0.05
    done
    export KRYLOVD_SERVER=$FREE_ADDRESS
}
