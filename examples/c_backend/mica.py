"""fusile's Session, compile, explain, sweep and report, for the chip mica."""

import fusile

fusile.define_module(__name__, "libmica.so")
