"""Compares the simulator with real Skyvern, on generated workflows and cases."""
