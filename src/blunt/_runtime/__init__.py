"""How a call runs: its limits, threads, compiled code, progress and interrupts."""
