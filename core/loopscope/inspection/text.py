"""Text for people to read: quantities with units, shortened values, progress bars and suggested commands."""

from ..errors import brief as brief
from ..errors import listing as listing
from ..invocation import loopscope_command as loopscope_command
from ..progress import tracked as tracked
from ..units import format_bytes as format_bytes
from ..units import format_count as format_count
from ..units import format_seconds as format_seconds


def counted(count: int, noun: str) -> str:
    """Such as "1 file" or "2 files"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
