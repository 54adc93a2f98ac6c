#!/bin/sh
# Installs one tier and starts it, or starts it afresh. The program reads the other inputs itself.
set -eu
mkdir -p "three_tier/$tier"
cd "three_tier/$tier"
printf '%s' "$library" >service.py
printf '%s' "$program" >main.py
python3 main.py >"$heat_outputs_path.port"
echo "$tier is running"
