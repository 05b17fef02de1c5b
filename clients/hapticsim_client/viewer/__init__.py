"""The browser page. This package is private: use `hapticsim view`.

It is an ordinary client. One thread reads the stream and draws; whatever the page asks of the server goes through
`remote`, on other threads, so that a slow request never freezes the picture or delays a stop.
"""
