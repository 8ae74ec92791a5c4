#!/usr/bin/env bash
# S3 by SeaweedFS, with the private bucket `data`. Usage: s3.sh start|stop|reset
set -euo pipefail
. "${BASH_SOURCE%/*}/common.sh"

STATE=/var/lib/seaweedfs
PIDFILE=/run/seaweedfs.pid
HTTP=http://localhost:8333
HTTPS=https://localhost:8334

configure() {
  mkdir -p "$STATE"
  [[ -s $CLIENT/s3.secret ]] || openssl rand -hex 20 | install -o griduser -m 600 /dev/stdin "$CLIENT/s3.secret"
  echo griduser >"$CLIENT/s3.key"
  jq -n --arg secret "$(<"$CLIENT/s3.secret")" '{identities: [{name: "griduser",
    credentials: [{accessKey: "griduser", secretKey: $secret}], actions: ["Admin", "Read", "Write", "List"]}]}' >"$STATE/users.json"
  printf 'export %s\n' "S3_URL=$HTTPS" "S3_PLAIN_URL=$HTTP" S3_BUCKET=data \
    "S3_KEY_FILE=$CLIENT/s3.key" "S3_SECRET_FILE=$CLIENT/s3.secret" >"$CLIENT/s3.env"
}

s3() { curl -fsS -m 10 --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u "griduser:$(<"$CLIENT/s3.secret")" "$HTTP/$1" "${@:2}"; }
fill() { { s3 data -I || s3 data -X PUT; } && s3 data/hello.txt -X PUT --data-binary $'hello\n' -H 'Content-Type: text/plain'; }

start() {
  need_pki
  configure
  spawn "$PIDFILE" /var/log/seaweedfs.log /opt/seaweedfs/bin/weed server -dir="$STATE" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
    -master.telemetry=false -master.port=9333 -volume.port=9334 -filer.port=9335 -master.volumeSizeLimitMB=256 -volume.max=16 \
    -s3 -s3.port.iceberg=0 -s3.port=8333 -s3.port.https=8334 -s3.cert.file="$PKI/host.pem" -s3.key.file="$PKI/host.key" -s3.config="$STATE/users.json"
  await fill
}

stop() { end KILL "$PIDFILE"; }

case ${1:-} in
  start | stop) "$1" ;;
  reset) stop; rm -rf "$STATE"; start ;;
  *) echo "usage: s3.sh start|stop|reset" >&2; exit 2 ;;
esac
