#!/usr/bin/bash
# PID 1 of the emulated machine, once that has moved to its Debian disk. Runs pytest as each user.
export PATH=/usr/sbin:/usr/bin
cd /project || exit
umount --lazy /mnt
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
chmod 666 /dev/net/tun
chmod 1777 /tmp /var/tmp
chown alice:alice /home/alice

# What systemd gives a user who has logged in.
slice=/sys/fs/cgroup/alice
mkdir $slice $slice/session
for parent in /sys/fs/cgroup $slice; do echo '+cpu +memory +pids' >"$parent/cgroup.subtree_control"; done
chown -R alice:alice $slice
ulimit -S -n 1024
ulimit -H -n 524288

mapfile -t arguments <build/arguments
mapfile -t users <build/users
clean=(env -i PATH="$PATH" LANG=C.UTF-8 CI=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONDONTWRITEBYTECODE=1)
pytest=(python3 -m pytest -v --color=no --tb=short "${arguments[@]}")

as_root() {
    exec "${clean[@]}" HOME=/root "${pytest[@]}"
}

as_alice() {
    echo 0 >$slice/session/cgroup.procs
    exec setpriv --reuid alice --regid alice --clear-groups \
        "${clean[@]}" HOME=/home/alice ROLLCAGE_BINARY=/project/tests/guest/in-scope.sh "${pytest[@]}"
}

for user in "${users[@]}"; do
    printf '\n== pytest-%s\n' "$user"
    (if [[ $user == root ]]; then as_root; else as_alice; fi) </dev/null
    echo "exit status $?"
done
printf '\n== end\n'
sleep 1
