"""Run cwlock from this checkout: python3 scripts/run.py resolve --cuda 12.8 --sm 121"""

import sys

import environment

environment.prepare()
# -P keeps modules in the caller's folder from standing in for cwlock's own.
environment.become("-P", "-m", "cwlock", *sys.argv[1:])
