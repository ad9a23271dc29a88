"""Making what names a folder name its copy. Otherwise a check would run the original's code."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

_IMPORT_PATH_FILE = re.compile(r".*\.(pth|egg-link)|__?editable.*\.py")
_SCRIPT_FOLDERS = ("bin", ".bin")
_MAX_SCRIPT_BYTES = 1 << 20


class Relocation:
    def __init__(self, old: Path, new: Path) -> None:
        self.old, self.new = old, new
        self._mention = rf"(?<![\w.~-]){re.escape(str(old))}(?![\w-]|\.\w)"

    def reversed(self) -> "Relocation":
        return Relocation(self.new, self.old)

    def path(self, path: Path) -> Path:
        return self.new / path.relative_to(self.old) if path.is_relative_to(self.old) else path

    def text(self, text: str) -> str:
        return re.sub(self._mention, lambda _: str(self.new), text)

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.data(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def link(self, link: Path) -> str:
        """Where the copy of a symbolic link must point to mean the same."""
        written = os.readlink(link)
        target = Path(os.path.normpath(link.parent / written))
        stays_inside = target.is_relative_to(self.old) and not os.path.isabs(written)
        return written if stays_inside else str(self.path(target))

    def installed_file(self, copied: Path) -> None:
        """An installer writes absolute paths into scripts and into editable installs."""
        if copied.parent.name in _SCRIPT_FOLDERS or _IMPORT_PATH_FILE.fullmatch(copied.name):
            data = copied.read_bytes() if copied.stat().st_size <= _MAX_SCRIPT_BYTES else b""
            if b"\0" not in data and os.fsencode(self.old) in data:
                mode = copied.stat().st_mode
                copied.unlink()  # it may be read-only
                copied.write_bytes(os.fsencode(self.text(os.fsdecode(data))))
                copied.chmod(mode)

    def environ(self, environ: Mapping[str, str]) -> dict[str, str]:
        """An environment outside the folder cannot be rewritten, so PYTHONPATH overrules it."""
        moved = {name: self.text(value) for name, value in environ.items()}
        if imported := [*map(self.text, self._editable_installs(moved.get("PATH", "")))]:
            listed = filter(None, [moved.get("PYTHONPATH"), *dict.fromkeys(imported)])
            moved["PYTHONPATH"] = os.pathsep.join(listed)
        return moved

    def _editable_installs(self, search_path: str) -> Iterator[str]:
        prefixes = [Path(folder).parent for folder in search_path.split(os.pathsep) if folder]
        for prefix in dict.fromkeys(prefixes):
            for pattern in ("*.pth", "_*editable*.py"):
                for file in prefix.glob(f"lib/python3*/*-packages/{pattern}"):
                    with suppress(OSError):
                        paths = re.findall(
                            rf"{self._mention}[^'\"\r\n]*", os.fsdecode(file.read_bytes())
                        )
                        # A .pth file lists folders to search, and a finder the packages in them.
                        yield from paths if file.suffix == ".pth" else _top_folders(paths)


def _top_folders(packages: list[str]) -> set[str]:
    tops = [path for path in packages if not any(path.startswith(f"{p}/") for p in packages)]
    return set(map(os.path.dirname, tops))
