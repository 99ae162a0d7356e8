"""Looking at a page as it is now, through a scratch workflow in Skyvern's browser."""
