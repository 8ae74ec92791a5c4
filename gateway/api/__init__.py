"""`Gateway`, the one way to the queue for programs, the command line and the web server."""
