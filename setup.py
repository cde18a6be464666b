"""Where the packages are. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

# `extensions` is a name that other packages and users' own folders have, so it installs under another.
bundled = ["mo_extensions", *(f"mo_extensions.{name}" for name in find_packages("extensions"))]

setup(
    packages=[*find_packages(include=["mo", "mo.*"]), *bundled],
    package_dir={"mo": "mo", "mo_extensions": "extensions"},
    package_data={"mo": ["py.typed"]},
)
