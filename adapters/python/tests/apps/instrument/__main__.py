"""A launcher that works as opentelemetry-instrument does: its sitecustomize comes first, and runs no other."""

import os
import sys

os.environ["PYTHONPATH"] = f"{os.path.dirname(__file__)}:{os.environ['PYTHONPATH']}"
os.execvp(sys.argv[1], sys.argv[1:])
