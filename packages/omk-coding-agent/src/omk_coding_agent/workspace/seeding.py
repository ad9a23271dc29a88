"""Starting a private git directory from the user's index and objects, so as not to hash it all."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import anyio.to_thread

from omk_coding_agent.workspace.disk import open_folder, real_path
from omk_coding_agent.workspace.git import Git, ask_users_git, split_paths

_LINKING_THREADS = 4
# Entries that git would not compare with the disk: submodules, conflicts, assumed or sparse files.
_UNUSUAL_ENTRY = re.compile(rb"\0(?!H 1[02])[^\t\0]*\t([^\0]*)")
_OBJECT_ID = re.compile(rb"\0H 1[02]\d+ (\w+)")
_SIZED_ENTRY = re.compile(rb"\d+ (\w+) \d\t([^\0]*)\0(?:.*\n){4}  size: (\d+).*\n")
_CONVERSION = re.compile(rb"(?<![\w.-])(text|eol|crlf|filter|ident|working-tree-encoding)\b")


async def seed(git: Git, git_directories: list[Path], *, borrow: bool) -> None:
    """Copy the index and hold or borrow its objects. `git` must not have raw attributes yet."""
    own, common = git_directories[0], git_directories[-1]
    # With its time, by which git knows the entries that were too young to trust.
    shutil.copy2(own / "index", git.directory)
    shared = [shutil.copy2(file, git.directory) for file in own.glob("sharedindex.*")]
    if borrow:
        (git.directory / "objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
    linked = borrow or await anyio.to_thread.run_sync(
        _link_objects, common / "objects", git.directory
    )
    borrowed = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(common / "objects")}
    if shared:
        await git.run("update-index", "--no-split-index", env=borrowed)
    if git.workspace != git.root:
        await git.forget(split_paths(await git.run("ls-files", "-z", ":/", ":!.", env=borrowed)))

    listing = b"\0" + await git.run("ls-files", "-z", "-v", "--stage", env=borrowed)
    if not linked:
        wanted = b"".join(name + b"\n" for name in _OBJECT_ID.findall(listing))
        pack = str(git.directory / "objects/pack/pack")
        await git.run("pack-objects", "--quiet", "--window=0", pack, stdin=wanted, env=borrowed)
    doubtful = [os.fsdecode(path) for path in _UNUSUAL_ENTRY.findall(listing)]
    if await _may_convert(git, common, listing):
        doubtful += await _converted(git, common)
    # The first refresh finds them on disk and reads them itself.
    await git.forget(doubtful)


def _link_objects(objects: Path, directory: Path) -> bool:
    """Hard links cost no space, and keep the objects when the user's git collects them."""
    if (objects / "info/alternates").exists():
        return False
    link = partial(_link_folder, objects, directory / "objects")
    try:
        with ThreadPoolExecutor(_LINKING_THREADS) as pool:
            list(pool.map(link, [folder for folder in os.listdir(objects) if len(folder) == 2]))
        link("pack")  # last, since a gc moves the others into it
    except OSError:  # another file system, or a gc under way
        return False
    return True


def _link_folder(objects: Path, ours: Path, folder: str) -> None:
    with (
        open_folder(real_path(objects / folder)) as source,
        open_folder(real_path(ours / folder), create=True) as target,
    ):
        for name in set(os.listdir(objects / folder)).difference(os.listdir(ours / folder)):
            if folder != "pack" or name.endswith((".pack", ".idx")):
                os.link(name, name, src_dir_fd=source, dst_dir_fd=target)


async def _may_convert(git: Git, common: Path, listing: bytes) -> bool:
    settings = await ask_users_git(
        git.workspace, "config", "--get-regexp", r"^core\.(autocrlf|attributesfile)$"
    )
    if any(not line.endswith(b" false") for line in settings.splitlines()):
        return True
    folders = [git.workspace, *(up for up in git.workspace.parents if up.is_relative_to(git.root))]
    files = [folder / ".gitattributes" for folder in folders]
    files += [common / "info/attributes", users_git_file("attributes")]
    for name in re.finditer(rb"/\.gitattributes\0", listing):
        start = listing.rindex(b"\t", 0, name.start()) + 1
        files.append(git.workspace / os.fsdecode(listing[start : name.end() - 1]))
    return any(file.is_file() and _CONVERSION.search(file.read_bytes()) for file in files)


async def _converted(git: Git, common: Path) -> list[str]:
    """Files whose object differs from their bytes, as with CRLF conversion or Git LFS."""
    entries = _SIZED_ENTRY.findall(await git.run("ls-files", "-z", "--stage", "--debug"))
    names = b"".join(name + b"\n" for name, _, _ in entries)
    sizes = await git.run("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=names)
    resized = [
        os.fsdecode(path)
        for (_, path, size), stored in zip(entries, sizes.splitlines(), strict=True)
        if size != stored
    ]
    if (common / "info/attributes").is_file():
        shutil.copy(common / "info/attributes", git.directory / "info")
    return resized + split_paths(await git.run("ls-files", "-z", ".", ":(exclude,attr:!filter)"))


def users_git_file(name: str) -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git" / name
