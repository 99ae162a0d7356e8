"""Checks the replay of code on recorded pages against real Skyvern and real web apps."""
