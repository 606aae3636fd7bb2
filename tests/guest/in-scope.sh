#!/bin/sh
# Stands in for `systemd-run --user --scope -p Delegate=yes rollcage`, on a machine that has no systemd.
slice=/sys/fs/cgroup/alice

# systemd removes a scope once it is empty.
for scope in "$slice"/scope-*; do
    [ -e "/proc/${scope##*-}" ] || rmdir "$scope"/*/*/ "$scope"/*/ "$scope" 2>/dev/null
done
mkdir "$slice/scope-$$" && echo 0 >"$slice/scope-$$/cgroup.procs" && exec /project/build/rollcage "$@"
