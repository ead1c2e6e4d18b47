#!/bin/bash
# Stops a run, continues it on two ranks, and shows that the result has the bits of an unbroken run.
set -euo pipefail
[[ -e gray_scott.yaml ]] || fp64sim init gray_scott
summary=runs/stopped/summary.json

# A run that would go on for days. It has begun once it has a summary.
rm -f "$summary"
fp64sim run gray_scott.yaml --out runs/stopped --fresh --set time.steps=1e9 &
while [[ ! -e $summary ]] && kill -0 $!; do sleep 0.1; done

# SIGTERM stops it as Ctrl-C and --walltime do: with a checkpoint, and the exit code 75.
kill $!
wait $! || (($? == 75))
steps=$(($(grep -oP '"step": \K\d+' "$summary") + 1000))

# Running it again continues it, on any number of ranks.
mpirun -n 2 --oversubscribe fp64sim run gray_scott.yaml --out runs/stopped --set time.steps=$steps

fp64sim run gray_scott.yaml --out runs/unbroken --fresh --set time.steps=$steps
fp64sim diff runs/stopped/final.h5 runs/unbroken/final.h5
