#!/bin/sh
# Fails unless the library exports just the functions that the header declares.
set -eu
declared=$(grep -o 'fusile_[a-z_]*(' "$2" | tr -d '(' | sort -u)
exported=$(nm --dynamic --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort -u)
[ -n "$declared" ] && [ "$declared" = "$exported" ] && exit
printf '%s\n%s\n' "$declared" "$exported" | sort | uniq -u
exit 1
