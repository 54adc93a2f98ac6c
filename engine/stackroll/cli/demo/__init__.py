"""The demo: its story, its template, and the web server that it rolls."""
