#!/bin/sh
set -eu
if [ -d "three_tier/$tier" ]; then
    python3 "three_tier/$tier/service.py" stop
    rm -r "three_tier/$tier"
fi
