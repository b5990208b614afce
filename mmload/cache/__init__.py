"""The memory and disk caches.

Under shuffling, plain LRU evicts nearly every entry just before it is needed. So both caches admit
a new entry only into free room, or in place of an entry that the loader's `Admission` shows to be
stale.
"""
