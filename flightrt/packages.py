"""Tells a package that is absent from one that is installed and cannot be imported."""

from importlib import import_module
from importlib.util import find_spec
from traceback import walk_tb
from typing import Any

from flightrt.errors import InputError, one_line


class MissingPackageError(InputError, ImportError):
    pass


class BrokenPackageError(InputError, ImportError):
    pass


def install_extra(extra: str) -> str:
    return f"Run `pip install 'flightrt[{extra}]'`"


def require_extra(purpose: str, extra: str, *packages: str) -> None:
    """Refuse unless `packages` are installed. None of them is imported."""
    if missing := [package for package in packages if not find_spec(package)]:
        raise MissingPackageError(
            f"{purpose} needs {' and '.join(missing)}, of the `{extra}` extra", install_extra(extra)
        )


def import_installed(module: str) -> Any:
    try:
        return import_module(module)
    except Exception as error:
        raise import_failure(error) or error from None


def import_failure(error: Exception) -> MissingPackageError | BrokenPackageError | None:
    """What to tell the user, if `error` came of importing another project's package.

    An import can raise anything: a library that will not load gives OSError, and a mismatched numpy AttributeError.
    """
    modules = [
        frame.f_globals["__spec__"].name
        for frame, _ in walk_tb(error.__traceback__)
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__")
    ]
    if isinstance(error, ImportError) and error.name:
        modules.append(error.name)
    package = next((top for module in modules if (top := module.partition(".")[0]) != __package__), None)
    if package is None:
        return None
    if isinstance(error, ModuleNotFoundError) and not find_spec(package):
        return MissingPackageError(f"The package `{package}` is not installed", "Install it, or install flightrt again")

    from importlib.metadata import packages_distributions, version  # slow to import

    found = sorted(set(packages_distributions().get(package, ())))
    name = " and ".join(f"{one} {version(one)}" for one in found) or package
    return BrokenPackageError(
        f"Importing {name}, which is installed, failed with {type(error).__name__}: {one_line(error)}",
        "Upgrade or reinstall it. `pip check` lists the versions that do not fit together",
    )
