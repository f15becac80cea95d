#!/bin/sh
# Usage: redis_load.sh SOCKET
# Deletes 200 keys from a Redis, two of which are very large, and then shuts it down.
set -eu
for _ in $(seq 100); do [ -S "$1" ] || sleep 0.1; done
redis-cli -s "$1" ping >/dev/null
fill='for i = 1, ARGV[1] do redis.call("sadd", KEYS[1], "visitor" .. i) end'
for day in $(seq 200); do
    echo "eval '$fill' 1 visitors $((day % 100 ? 10 : 200000))"
    echo "del visitors"
done | redis-cli -s "$1" >/dev/null
redis-cli -s "$1" shutdown
