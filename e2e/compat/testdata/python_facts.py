"""Prints what the package in a folder offers, one fact a line: python_facts.py FOLDER."""

import contextlib
import inspect
import io
import os
import re
import sys
from unittest import mock

sys.path.insert(0, sys.argv[1])
sys.modules["shmetrics._core"] = mock.Mock()  # nothing here calls the extension, so it need not be built

import shmetrics
from shmetrics import _commands

for name in shmetrics.__all__:
    exported = getattr(shmetrics, name)
    if inspect.isclass(exported):
        for base in exported.__mro__[1:]:
            print(f"{name} is a {base.__name__}")
        continue
    for place, parameter in enumerate(inspect.signature(exported).parameters.values()):
        where = "by keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"in place {place}"
        print(f"{name} takes {parameter.name} {where}, by default {parameter.default!r}")

os.environ["COLUMNS"] = "10000"  # so wide that no help wraps
sys.argv = ["shmetrics-run", "--help"]
with contextlib.redirect_stdout(io.StringIO()) as usage, contextlib.suppress(SystemExit):
    _commands.run()
for flag, variable in re.findall(r"^  (--[\w-]+) VALUE\s+.*(\$\w+)$", usage.getvalue(), re.MULTILINE):
    print(f"shmetrics-run {flag} is {variable}")
