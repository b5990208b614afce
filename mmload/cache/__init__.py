"""The memory and disk caches.

Under shuffling, plain LRU evicts nearly every entry just before it is needed. So both caches admit
a newcomer only into free room, or in place of an entry that its loader's `Admission` shows to be stale.
"""
