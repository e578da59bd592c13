"""Writing a file so that nobody ever sees half of it."""

import os
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`, or leave what was there if anything fails."""
    path = path.resolve()
    draft = path.with_name(f".brisknet-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.is_file():
                draft.chmod(path.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
