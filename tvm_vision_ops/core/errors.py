"""Shortens TVM's errors, which come after a traceback of its own."""


def last_line(error: object) -> str:
    """For a failed link, which ends in its command, the linker's first line."""
    text = str(error).strip() or repr(error)
    _, is_link, output = text.partition("Compilation error:")
    if is_link:
        return f"linking failed: {output.strip().splitlines()[0]}"
    return text.splitlines()[-1].strip()
