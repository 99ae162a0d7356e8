"""Test cases for workflows: `reading` parses one, `case` simulates it, and `judging` checks what it expects."""
