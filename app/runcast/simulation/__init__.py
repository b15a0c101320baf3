"""Job profiles and the discrete-event simulator. NumPy in, NumPy out, seeds passed in."""
