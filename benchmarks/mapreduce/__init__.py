"""The paper's measurements, and a second simulator to compare ours with."""
