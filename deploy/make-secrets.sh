#!/bin/sh
# Gives each password and token a random value, unless it has one. Safe to run again.
set -eu
cd "$(dirname "$0")"
umask 077

add() {
    file=$1
    shift
    for name; do
        grep -qs "^$name=." "$file" && continue
        value=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
        # An editor may have left the last line unfinished.
        [ -z "$(tail -c1 "$file" 2>/dev/null)" ] || echo >>"$file"
        echo "$name=$value" >>"$file"
        echo "$name is now in $file"
    done
}

add .env CLICKHOUSE_PASSWORD CLICKHOUSE_READER_PASSWORD GRAFANA_ADMIN_PASSWORD
add firstfault.env RUNNERS_TOKEN READERS_TOKEN ADMIN_TOKEN WEBHOOK_SECRET HOOK_SECRET
