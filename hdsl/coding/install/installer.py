"""Writes an agent's hook file, and puts back what was there."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hdsl.coding.hooks.client import HOOK_FILES
from hdsl.coding.hooks.fallback import STATE, make_state_folder
from hdsl.coding.hooks.launcher import stop_resident
from hdsl.coding.install.hook_files import FORMATS
from hdsl.coding.install.installation import Installation
from hdsl.core.errors import InputError
from hdsl.core.io import make_folder, read_json_object, read_source, write_text


class HookInstaller:
    """One agent's hook file in one project.

    A receipt in the store has the file's text before and after, so that it can be restored to
    the byte. If the file has been edited since, only the gate's own hooks are taken out."""

    def __init__(self, project: Path, agent: str) -> None:
        self.project, self.format = project, FORMATS[agent]
        self.file, self.receipt = project / HOOK_FILES[agent], project / STATE / f"{agent}.json"

    def text(self) -> str | None:
        """Exactly as it is stored, with any byte order mark."""
        if not self.file.exists():
            return None
        read_source(self.file)  # For its errors.
        return self.file.read_bytes().decode()

    def command(self) -> str | None:
        text = self.text() or ""
        with self._naming_the_file():
            return self.format.command(text)

    def current(self) -> Installation | None:
        """As it works in this project, which may be a copy of the one that it was made in."""
        found = Installation.from_command(self.command())
        return found and replace(found, project=self.project)

    def install(self, installation: Installation) -> bool:
        """Whether that changed the file."""
        text, earlier = self.text(), self.current()
        with self._naming_the_file():
            installed = self.format.installed(text, installation.command)
            before = self._original(text)
        try:
            make_state_folder(self.project)
        except OSError as error:
            raise InputError(f"{self.receipt.parent}: cannot create it: {error.strerror}") from None
        if installed != text:
            make_folder(self.file.parent)
            write_text(self.file, installed)
        write_text(self.receipt, json.dumps({"before": before, "after": installed}), private=True)
        if earlier and earlier != installation:
            stop_resident(earlier.arguments)
        return installed != text

    def uninstall(self) -> bool:
        """Whether the gate was there. Stored conversations stay."""
        text, installation = self.text(), self.current()
        with self._naming_the_file():
            before = self._original(text)
        try:
            if before is None and text is not None:
                self._delete()
            elif before is not None and before != text:
                write_text(self.file, before)
            if self.receipt.exists():
                self.receipt.unlink()
        except OSError as error:
            raise InputError(f"{error.filename}: cannot remove it: {error.strerror}") from None
        if installation:
            stop_resident(installation.arguments)
        return before != text

    def _original(self, text: str | None) -> str | None:
        with suppress(InputError):
            receipt = read_json_object(self.receipt, megabytes=64)
            if receipt.get("after") == text and isinstance(receipt.get("before"), str):
                return str(receipt["before"])
        return text and self.format.removed(text)

    def _delete(self) -> None:
        """With the folders that held nothing else."""
        self.file.unlink()
        if self.file.suffix == ".py":
            shutil.rmtree(self.file.with_name("__pycache__"), ignore_errors=True)
        with suppress(OSError):
            for folder in self.file.relative_to(self.project).parents[:-1]:
                (self.project / folder).rmdir()

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from None
