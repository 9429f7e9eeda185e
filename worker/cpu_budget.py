"""How much processor time a job's process may still use, in memory that its parent watches.

Processor time, and not the clock's: a busy machine or slow storage is not the upload's fault.
"""

import ctypes
import time

SUBJECT_BYTES = 255


class CpuBudget(ctypes.Structure):
    _fields_ = (
        ("seconds", ctypes.c_double),
        ("ends_at", ctypes.c_double),
        ("subject", ctypes.c_char * SUBJECT_BYTES),
    )


_current = CpuBudget()


def report_to(shared: CpuBudget) -> None:
    global _current
    _current = shared


def start_step(seconds: float, subject: str = "") -> None:
    """Start a step, such as one case, that may take this long."""
    _current.ends_at = time.process_time() + seconds
    _current.seconds = seconds
    _current.subject = subject.encode()[:SUBJECT_BYTES]
