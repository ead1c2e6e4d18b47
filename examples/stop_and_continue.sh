#!/bin/bash
# Stops a run, continues it on two ranks, and shows that the result has the bits of an unbroken run.
set -euo pipefail
[[ -e gray_scott.yaml ]] || fp64sim init gray_scott

# Ctrl-C, SIGTERM and SIGUSR1 stop a run as --walltime does: with a checkpoint, and the exit code 75.
fp64sim run gray_scott.yaml --out runs/stopped --fresh --walltime 0.01s || (($? == 75))

# Running it again continues it, on any number of ranks.
mpirun -n 2 --oversubscribe fp64sim run gray_scott.yaml --out runs/stopped

fp64sim run gray_scott.yaml --out runs/unbroken --fresh
fp64sim diff runs/stopped/final.h5 runs/unbroken/final.h5
