"""All of Skyvern's HTTP API and JSON. This file imports no module, so that those without HTTP stay light."""
