#!/bin/sh
# Renders a scene. Where the runtime environment has no real povray, as on the test CE, it draws one pixel.
set -eu
echo "POV-Ray $POVRAY_VERSION renders $1"
sleep "${PAUSE:-0}"
if command -v povray >/dev/null; then
  povray -D +FP "+I$1" +Oscene.ppm
else
  test -s "$1"
  printf 'P3\n1 1\n255\n255 128 0\n' >scene.ppm
fi
