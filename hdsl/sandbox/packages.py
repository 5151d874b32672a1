"""A harness's packages and programs, copied from the host into a folder that its content names."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from hdsl.core.digests import digest
from hdsl.core.errors import InfrastructureError
from hdsl.core.resources import cache_folder
from hdsl.lang.plan import SandboxSpec
from hdsl.sandbox import interpreter

MOUNT = "/opt/hdsl"

_USUAL_PROGRAMS = (
    "sh bash env cat ls cp mv rm mkdir touch chmod ln head tail wc sort uniq cut tr sed grep awk "
    "find xargs diff patch tee echo printf test true false sleep pwd dirname basename uname git"
)
_LOCALE = Path("/usr/lib/locale/C.utf8")
_LAUNCHER = """\
#!{python}
import sys
from importlib.metadata import EntryPoint
sys.exit(EntryPoint("", {target!r}, "").load()())
"""


class NotOnHostError(InfrastructureError):
    """A package or a program cannot be copied from this machine."""


@dataclass(frozen=True)
class PackageLayer:
    """The packages and programs that a sandbox gets from the host."""

    folder: Path
    """What a sandbox has at `MOUNT`."""
    host_files: tuple[Path, ...]
    """Programs and shared libraries, which it has where the host does."""


def host_layer(limits: SandboxSpec) -> PackageLayer:
    """For a sandbox that is made from the host's own Python."""
    usual = filter(shutil.which, _USUAL_PROGRAMS.split() if limits.has_shell else ())
    programs = tuple(dict.fromkeys([*limits.programs, *usual]))
    layer = make_layer(limits.packages, programs, str(interpreter.executable()))
    if not limits.has_shell:
        return layer
    more = [*interpreter.common_libraries(), *filter(Path.exists, [_LOCALE])]
    return replace(layer, host_files=(*layer.host_files, *more))


@cache
def make_layer(packages: tuple[str, ...], programs: tuple[str, ...], python: str) -> PackageLayer:
    """`python` is where the sandbox has its interpreter."""
    distributions, binaries = _closure(packages), [p for name in programs for p in _program(name)]
    contents = [d.read_text("RECORD") or d.version for d in distributions]
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in binaries]
    name = digest(repr([sys.version, python, contents, stamps]))
    folder = cached_folder(name, lambda draft: _fill(draft, distributions, binaries, python))
    linked = interpreter.shared_libraries([*binaries, *folder.rglob("*.so")])
    libraries = (path for path in linked if not path.resolve().is_relative_to(folder))
    return PackageLayer(folder, (*binaries, *libraries))


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """It is made on first use, and appears whole or not at all."""
    folder = cache_folder() / "kits" / name
    if not folder.is_dir():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fill(draft := Path(scratch, "kit"))
            for path in (draft, *draft.rglob("*")):
                if not path.is_symlink():
                    path.chmod(0o755)  # A sandbox's user is nobody.
            with suppress(OSError):  # Another run may have made it meanwhile.
                draft.rename(folder)
    return folder


def pinned(package: str) -> str:
    """At the host's version if it has one that fits, so that a probe runs what production does."""
    wanted = Requirement(package)
    with suppress(NotOnHostError):
        wanted.specifier &= f"=={_installed(wanted).version}"
    return str(wanted)


def constraints(packages: Iterable[str]) -> str:
    """The host's versions of all that those packages need, as far as it has them."""
    found = set[str]()
    for package in packages:
        with suppress(NotOnHostError):
            found.update(f"{each.name}=={each.version}" for each in _closure([package]))
    return "\n".join(sorted(pin for pin in found if "+" not in pin))  # No index has a local build.


def _installed(wanted: Requirement) -> metadata.Distribution:
    try:
        found = metadata.distribution(wanted.name)
    except metadata.PackageNotFoundError:
        message = f"the package `{wanted}` is not installed here; pip install it"
        raise NotOnHostError(message) from None
    if not wanted.specifier.contains(found.version, prereleases=True):
        raise NotOnHostError(f"`{wanted}` is wanted, but version {found.version} is installed here")
    if found.files is None or '"editable": true' in (found.read_text("direct_url.json") or ""):
        message = f"`{wanted.name}` is editable or lists no files; install it with plain pip"
        raise NotOnHostError(message)
    return found


def _closure(packages: Iterable[str]) -> list[metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    pending, visited = list(map(Requirement, packages)), set[tuple[str, str]]()
    while pending:
        wanted = pending.pop()
        name = canonicalize_name(wanted.name)
        found[name] = found.get(name) or _installed(wanted)
        extras = [extra for extra in ("", *wanted.extras) if (name, extra) not in visited]
        visited.update((name, extra) for extra in extras)
        for needed in map(Requirement, found[name].requires or ()):
            if any(not needed.marker or needed.marker.evaluate({"extra": e}) for e in extras):
                # Whatever version the host runs with, or none, as after `pip install --no-deps`.
                needed.specifier = SpecifierSet()
                if any(metadata.distributions(name=needed.name)):
                    pending.append(needed)
    return [found[name] for name in sorted(found)]


def _program(name: str) -> list[Path]:
    """Wherever the host has it, since other programs look for `/bin/sh` by its path."""
    places = (shutil.which(name, path=path) for path in (None, "/bin", "/usr/bin"))
    if not (found := list(dict.fromkeys(Path(place) for place in places if place))):
        raise NotOnHostError(f"the program `{name}` is not installed here")
    return found


def _fill(
    folder: Path, distributions: list[metadata.Distribution], binaries: list[Path], python: str
) -> None:
    site, scripts = folder / "site", folder / "bin"
    for made in (site, scripts):
        made.mkdir(parents=True)
    links = {path.name: str(path) for path in reversed(binaries)}
    links |= {"python": python, "python3": python}
    for name, target in links.items():
        (scripts / name).symlink_to(target)
    for distribution in distributions:
        for file in distribution.files or ():
            if ".." not in file.parts and os.path.isfile(source := str(file.locate())):  # noqa: PTH113
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, site / file)
        for entry in distribution.entry_points.select(group="console_scripts"):
            if entry.name not in links:
                launcher = _LAUNCHER.format(python=python, target=entry.value)
                (scripts / entry.name).write_text(launcher)
