"""Hand freed memory back to the system."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps what a thread has freed, and a 2 GB container still counts it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
