from argparse import Namespace
from pathlib import Path

from gateway.cli import UsageError

_PACKAGE = Path(__file__).parents[1]
# The wheel holds the repository's own config/ and policies/. A checkout has them at its root.
STARTER = _PACKAGE / "starter" if (_PACKAGE / "starter").is_dir() else _PACKAGE.parent


def run(arguments: Namespace) -> int:
    folder = Path(arguments.folder)
    sources = [STARTER / "config" / "gateway.toml", *sorted(STARTER.glob("policies/**/*.*"))]
    write_new({folder / path.relative_to(STARTER): path.read_bytes() for path in sources})
    config = "" if folder == Path() else f" --config {folder / 'config' / 'gateway.toml'}"
    print(
        f"\nNext:\n  export SERPER_API_KEY=...\n  serpgate check{config}\n  serpgate serve{config}"
    )
    return 0


def write_new(contents: dict[Path, bytes], private: Path | None = None) -> None:
    """Write every file or, if any is there already, none."""
    if taken := [str(path) for path in contents if path.exists() or path.is_symlink()]:
        raise UsageError(f"nothing was written, because this would overwrite: {', '.join(taken)}")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600 if path == private else 0o644, exist_ok=False)
        path.write_bytes(content)
        print(f"wrote {path}")
