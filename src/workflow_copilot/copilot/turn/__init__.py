"""One running turn: its context, its draft and its endings."""
