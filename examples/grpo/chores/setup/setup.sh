#!/bin/sh
# The agent starts from these files. The grader gets them in a folder where it runs the reference command.
set -eu
if [ "$1" = agent ]; then folder=/app; else folder=/wanted; fi
file=$(cat /rollcage-setup/row/file)
mkdir -p "$folder"
printf 'one\ntwo\n' >"$folder/$file"
echo three >"$folder/keep.txt"
