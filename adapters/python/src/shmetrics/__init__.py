"""Share prometheus_client's metrics among all the processes of a server."""

from ._install import install
from ._segment import InstallError

__all__ = ["InstallError", "install"]
