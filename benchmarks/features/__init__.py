"""Each feature as a request, a call of the client, a command and a page, and the inputs to try them on."""
