"""Signals that end a run."""

import signal
import threading


def interrupt_on_termination() -> None:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that the partial report is written."""
    if threading.current_thread() is threading.main_thread():
        # A shell starts a background job with SIGINT ignored, and its servers would outlive the script's Ctrl-C.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
