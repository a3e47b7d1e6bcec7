"""Held while the engine is imported, plans or uses LLVM, and across fork.

A child therefore never inherits any of those half done, with a lock that no thread will release.
"""

import os
import threading

ENGINE_LOCK = threading.RLock()
os.register_at_fork(
    before=ENGINE_LOCK.acquire,
    after_in_parent=ENGINE_LOCK.release,
    after_in_child=ENGINE_LOCK.release,
)
