#!/bin/sh
# 1 if the agent's folder is just what the reference command leaves: the same names, kinds, modes and contents.
set -eu

describe() {
    cd "$1"
    find . -mindepth 1 -printf '%y %m %p\0' | sort -z | sha256sum
    find . -type f -print0 | sort -z | xargs -0 -r sha256sum
}

(cd /wanted && sh /tests/row/command)
if [ "$(describe /app)" = "$(describe /wanted)" ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
