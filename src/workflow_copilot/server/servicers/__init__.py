"""A servicer checks the fields of a request, calls the room that does the work, and makes the answer."""
