"""What this process may use of the machine."""

import ctypes
import os
import platform


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory(megabytes: int) -> None:
    """glibc returns a large array's memory to the system, and the next one then takes a page fault for every 4 kB.

    This holds for the whole process, so only the command line does it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, megabytes), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, size << 20)
