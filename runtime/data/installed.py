"""Prints NAME==VERSION for each named package that is installed."""
import sys

# The project's own files must stand in for no package.
sys.path[:] = [path for path in sys.path if path]

from importlib import metadata

for name in sys.argv[1:]:
    try:
        print(f"{name}=={metadata.version(name)}")
    except metadata.PackageNotFoundError:
        pass
