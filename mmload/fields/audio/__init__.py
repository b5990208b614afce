"""The `Audio` and `LogMel` fields.

The `field` picks a `window` of the sound, gets just that from a decoder (`reader`), changes its
`channels` and its rate (`resampler`), and makes the batch's rows one length (`padding`).
"""
