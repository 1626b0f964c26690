"""The checkout as a stranger would get it: a git repository of its own."""

import shutil
import subprocess

from course.locations import CHECKOUT


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def copy_checkout(folder):
    """All that git would take, committed or not."""
    for name in git(CHECKOUT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(CHECKOUT / name, folder / name)


def commit(folder):
    for arguments in (["init"], ["add", "--all"], ["commit", "--message", "A release"]):
        git(folder, *arguments)
