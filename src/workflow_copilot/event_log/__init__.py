"""Serves each organization's event log. Events are written by `store.event_log.append`."""
