"""The simulator against real Skyvern, on generated workflows and cases."""
