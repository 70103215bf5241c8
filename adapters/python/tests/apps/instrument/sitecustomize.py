import os
import sys

# Like OpenTelemetry's, it keeps the program's children from being instrumented.
os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].replace(f"{os.path.dirname(__file__)}:", "")
sys.is_instrumented = True
