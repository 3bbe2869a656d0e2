"""Run the tests that need no network. Arguments go to pytest, with paths from the checkout."""

import os
import sys

import environment

environment.prepare("test")
os.chdir(environment.ROOT)
os.environ["PATH"] = f"{environment.BIN}{os.pathsep}{os.environ.get('PATH', '')}"
environment.become("-m", "pytest", "-n", "auto", *sys.argv[1:])
