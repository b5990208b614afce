"""`Audio` and `LogMel`.

The `field` picks a `window` of the sound, gets just that from a decoder (`reading`), changes its
`channels` and its rate (`resampling`), and makes the batch's rows one length (`padding`).
"""
