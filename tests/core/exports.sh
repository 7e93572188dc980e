#!/bin/sh
# Usage: exports.sh LIST SHARED_OBJECT...
# A plugin exports its entry alone and imports nothing of ours. A library exports what LIST says.
set -eu
list=$1
shift
[ $# -gt 0 ]
status=0
for file; do
    name=$(basename "$file")
    name=${name%%.*}
    # Sanitizers and coverage add reserved names of their own.
    actual=$(nm -D --defined-only --format=just-symbols "$file" | grep -v -e '^__' -e RMSNORM_PRIVATE | LC_ALL=C sort)
    case $name in
    rmsnorm-*)
        expected=rms_plugin_entry
        if nm -D --undefined-only "$file" | grep ' rms_'; then status=1; fi
        ;;
    *) expected=$(sed -n "s/^$name //p" "$list") ;;
    esac
    if [ -z "$actual" ] || [ "$actual" != "$expected" ]; then
        echo "$name differs from $list in:"
        printf '%s\n' "$actual" "$expected" | sort | uniq -u
        status=1
    fi
done
exit $status
