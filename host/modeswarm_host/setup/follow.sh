#!/bin/sh
# Prints the settings with which the service can read this file. It runs as a user of its own, and sees no home folder.
set -eu
folder=$(dirname "$1")
echo "[Service]"
case $folder/ in
  /home/* | /root/* | /run/user/* | /tmp/* | /var/tmp/*) printf 'ProtectHome=tmpfs\nBindReadOnlyPaths="-%s"\n' "$folder" ;;
esac
for path in "$folder" "$1"; do
  if [ -e "$path" ] && [ "$(stat -L -c %g "$path")" != 0 ]; then
    stat -L -c SupplementaryGroups=%g "$path"
  fi
done
# Only its owner may enter a new home folder. Its group is the owner's own, so opening it to that lets no other user in.
if [ -d "$folder" ] && [ -n "$(find -H "$folder" -maxdepth 0 ! -perm /011 ! -gid 0)" ] &&
  [ "$(stat -L -c %U "$folder")" = "$(stat -L -c %G "$folder")" ]; then
  chmod g+x "$folder"
  echo "The group of $folder may now enter it, so that the service can read $1." >&2
fi
